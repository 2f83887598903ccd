#include "client/terminal/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using v1::Run;

constexpr absl::Duration kPlainInterval = absl::Seconds(30);

bool IsTwin(const Run& run) { return run.plan().purpose().empty(); }

bool IsSeeds(const v1::Job& job) { return job.spec().audit() == v1::AUDIT_KIND_SEEDS; }

const Run* FirstIn(const v1::Job& job, Run::State state) {
  const auto run = std::ranges::find(job.runs(), state, &Run::state);
  return run == job.runs().end() ? nullptr : &*run;
}

// The steps that the run will take, or 0 if that is not known.
int64_t ExpectedSteps(const v1::Job& job, const Run& run) {
  if (!run.plan().earlier_phases().empty() || run.plan().has_part()) return 0;
  if (run.plan().has_rewind()) return run.plan().stop_after();
  const Run* ended = FirstIn(job, Run::STATE_ENDED);
  const int64_t limit = run.plan().stop_after();
  // The order to stop may have come after the run had passed that step.
  if (limit > 0 && limit < run.steps()) return 0;
  // A look's limit says nothing of the script's length.
  const auto is_look = [](const Run& one) {
    return one.plan().look() != v1::RunPlan::LOOK_UNSPECIFIED;
  };
  if (ended != nullptr && is_look(*ended) && ended->outcome().end() == v1::RunOutcome::END_STOPPED)
    ended = nullptr;
  if (ended == nullptr || ended->steps() < run.steps())
    return is_look(run) && IsTwin(run) ? job.spec().steps() : limit;
  return limit == 0 ? ended->steps() : std::min(limit, ended->steps());
}

std::string Title(const v1::Job& job, int index) {
  const Run& run = job.runs(index);
  if (!job.spec().baseline().empty()) return "one run against the baseline";
  if (run.plan().has_part()) return "recording " + run.plan().name();
  if (IsTwin(run)) return absl::StrCat(run.plan().name(), " of ", job.spec().runs());
  return absl::StrCat(run.plan().purpose(), " (run ", index + 1,
                      IsSeeds(job) ? absl::StrCat(" of ", job.runs_size()) : "", ")");
}

// Returns a key that changes when a twin or an experiment starts, or a verdict is reached.
std::string Stage(const v1::Job& job) {
  std::string stage = absl::StrCat(job.spec().no_explain() ? job.verdict() : 0, job.cancelling());
  std::string purpose;
  for (const Run& run : job.runs()) {
    if (IsTwin(run)) absl::StrAppend(&stage, " ", run.attempt());
    if (run.attempt() > 0) purpose = run.plan().purpose();
  }
  return absl::StrCat(stage, purpose, job.wait_reason());
}

}  // namespace

std::optional<absl::Duration> TimeLeft::Estimate(const v1::Job& job, absl::Time now) {
  const Run* run = FirstIn(job, Run::STATE_RUNNING);
  // How many experiments will follow is not known.
  if (run == nullptr || !(IsTwin(*run) || IsSeeds(job)) || run->plan().has_part() ||
      job.spec().audit() == v1::AUDIT_KIND_DIAGNOSE)
    return std::nullopt;
  const absl::Duration spent = now - FromProto(run->start_time());
  const int64_t expected = ExpectedSteps(job, *run);
  const std::string attempt = absl::StrCat(run->id(), ".", run->attempt());
  if (run_ != attempt && run->steps() > 0) {
    run_ = attempt;
    first_steps_ = run->steps();
    first_time_ = now;
  }
  std::optional<absl::Duration> left;
  const Run* ended = FirstIn(job, Run::STATE_ENDED);
  if (run_ == attempt && run->steps() > first_steps_ && expected >= run->steps()) {
    left = (now - first_time_) * (expected - run->steps()) / (run->steps() - first_steps_);
  } else if (ended != nullptr && ended->steps() == expected) {
    left = std::max(absl::Seconds(ended->outcome().seconds()) - spent, absl::ZeroDuration());
  }
  if (!left) return std::nullopt;
  const auto count = [&](Run::State state) {
    return std::ranges::count(job.runs(), state, &Run::state);
  };
  return *left + (spent + *left) * count(Run::STATE_QUEUED) / count(Run::STATE_RUNNING);
}

std::string DescribeProgress(const v1::Job& job) {
  if (job.cancelling()) return "cancelling";
  std::vector<std::string> parts;
  for (int i = 0; i < job.runs_size(); ++i) {
    const Run& run = job.runs(i);
    if (run.state() != Run::STATE_RUNNING) continue;
    const int64_t expected = ExpectedSteps(job, run);
    const int attempt = run.attempt() - run.looks();
    parts.push_back(
        absl::StrCat(Title(job, i), attempt > 1 ? absl::StrCat(" (attempt ", attempt, ")") : "",
                     ": ", run.steps() == 0 ? "starting" : absl::StrCat("step ", run.steps()),
                     run.steps() == 0 || expected == 0 ? "" : absl::StrCat(" of ", expected)));
  }
  if (!job.wait_reason().empty()) parts.push_back("waiting: " + job.wait_reason());
  if (parts.empty())
    parts.emplace_back(FirstIn(job, Run::STATE_QUEUED) ? "waiting for a worker" : "comparing");
  const bool has_verdict = job.verdict() != v1::VERDICT_UNSPECIFIED;
  if (has_verdict ? job.spec().no_explain() : job.headline().starts_with("no difference"))
    parts.push_back(job.headline());
  return absl::StrJoin(parts, ", ");
}

Progress::Progress()
    : terminal_(Terminal::Of(STDERR_FILENO)), thread_([this] {
        const absl::MutexLock lock(mutex_);
        while (!mutex_.AwaitWithTimeout(absl::Condition(&stopping_), absl::Seconds(1))) Draw();
      }) {}

Progress::~Progress() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  thread_.join();
  if (terminal_.live) std::fputs("\r\x1b[K", stderr);
}

void Progress::Show(const v1::Job& job) {
  const absl::MutexLock lock(mutex_);
  job_ = job;
  Draw();
}

void Progress::Announce(std::string_view text) {
  const absl::MutexLock lock(mutex_);
  if (terminal_.live) std::fputs("\r\x1b[K", stderr);
  PrintNote(text);
}

void Progress::Draw() {
  if (job_.runs().empty() || job_.has_end_time()) return;
  const absl::Time now = absl::Now();
  const absl::Duration age =
      now - FromProto(job_.reopenings().empty() ? job_.create_time()
                                                : job_.reopenings().rbegin()->time());
  // A job nearly always waits for a moment, which is not worth a line.
  if (job_.state() == v1::Job::STATE_QUEUED && age < absl::Seconds(1)) return;
  std::string line = absl::StrCat("job ", job_.id(), ": ", DescribeProgress(job_));
  if (const std::optional<absl::Duration> left = time_left_.Estimate(job_, now)) {
    absl::StrAppend(&line, ", about ", ShortDuration(absl::ToDoubleSeconds(*left)), " left");
  }
  if (terminal_.live) {
    line = absl::StrCat("[", ShortDuration(absl::ToDoubleSeconds(age)), "] ", Printable(line));
    std::fprintf(stderr, "\r%s\x1b[K", Clipped(line, terminal_.width - 1).c_str());
  } else if (std::exchange(stage_, Stage(job_)) != Stage(job_) ||
             now - printed_ >= kPlainInterval) {
    printed_ = now;
    PrintNote(line);
  }
}

}  // namespace twinrun
