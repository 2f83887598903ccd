#include "worker/run_watch.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <ranges>
#include <set>

#include "absl/time/clock.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using v1::RunOutcome;

constexpr absl::Duration kPause = absl::Milliseconds(100);
// Once a stream has stopped, others that take no step for this long are assumed to be waiting for
// it.
constexpr absl::Duration kWaitForOtherStreams = absl::Seconds(5);
// The trace of a rank on another host may take this long to show on a network file system.
constexpr absl::Duration kWaitForOtherHosts = absl::Seconds(60);
// After another node has failed, this one gets this long to say what it knows.
constexpr absl::Duration kWaitAfterFailure = absl::Seconds(5);
// After the command ends, the rest get this long to exit: longer if any has the probe or a
// framework.
constexpr absl::Duration kWaitForPython = absl::Seconds(10);
constexpr absl::Duration kWaitForOthers = absl::Milliseconds(500);

}  // namespace

RunWatch::RunWatch(const v1::JobSpec& spec, Process& process, RunOutput& output, ProbeNotes& notes,
                   OtherNodes* others)
    : spec_(spec), process_(process), output_(output), notes_(notes), others_(others) {}

absl::Duration RunWatch::Elapsed() const { return SteadyTime() - start_; }

bool RunWatch::Step() {
  process_.Wait(kPause);
  const absl::Duration now = Elapsed();
  if (!exit_ && (process_.status() || process_.all_gone())) exit_ = now;
  const RunOutput::Growth growth = output_.Follow(process_.all_gone());
  if (growth.traces) last_step_ = now;
  if (growth.traces || growth.logs) last_activity_ = now;
  const std::vector<Descendant> members = process_.Members();
  if (now - last_inspection_ >= kPause / 2) {
    last_inspection_ = now;
    notes_.Inspect(members);
  }
  if (process_.all_gone()) {
    notes_.Read();
    return false;
  }

  if (end_) return true;
  const bool is_quiet = now - last_activity_ > FromProto(spec_.stall_timeout());
  if (!stop_ &&
      (others_ != nullptr ? others_->AnyHasStopped(output_.any_stopped()) : output_.any_stopped()))
    stop_ = now;
  if (!failure_ && others_ != nullptr && others_->AnyHasFailed()) failure_ = now;
  if (failure_ && !exit_ && now - *failure_ > kWaitAfterFailure) {
    End(RunOutcome::END_CANCELLED);
  } else if (stop_) {
    EndStopped(members, now - std::max(last_step_, *stop_));
  } else if (exit_) {
    EndStragglers(members, now - *exit_);
  } else if (spec_.has_timeout() && now > FromProto(spec_.timeout())) {
    DumpStacks();
    End(RunOutcome::END_TIMED_OUT);
  } else if (others_ != nullptr ? others_->AllAreStalled(is_quiet) : is_quiet) {
    DumpStacks();
    End(RunOutcome::END_STALLED);
  }
  return true;
}

void RunWatch::End(RunOutcome::End end) {
  end_ = end_.value_or(end);
  notes_.ExpectDeaths();
  process_.KillAll();
}

bool RunWatch::HasSettled(const std::vector<Descendant>& members, absl::Duration since_step) {
  // Find the processes that may yet take a first step. Launchers and loaders' workers never do.
  std::set<pid_t> launchers;
  std::vector<pid_t> yet_to_train;
  for (const Descendant& member : std::views::reverse(members)) {
    if (launchers.contains(member.pid) || output_.HasTrained(member.pid)) {
      launchers.insert(member.parent);
    } else if (!IsLoaderWorker(member.pid) && HasFrameworkLoaded(member.pid)) {
      yet_to_train.push_back(member.pid);
    }
  }
  // A node that has yet to load its framework shows only by the lack of its stream.
  const int nodes_here = others_ != nullptr ? 1 : spec_.nodes();
  if (since_step < kWaitForOtherStreams &&
      !(output_.all_ended() && yet_to_train.empty() && output_.ranks_with_steps() >= nodes_here))
    return false;
  // The ranks that srun starts are no members, so they are counted instead.
  const auto is_srun = [](const Descendant& member) { return ProgramName(member.pid) == "srun"; };
  if (since_step < kWaitForOtherHosts && output_.ranks_with_steps() < notes_.ranks() &&
      std::ranges::any_of(members, is_srun))
    return false;
  for (const pid_t pid : yet_to_train) {
    notes_.Observe(v1::Observation::KIND_SKIPPED,
                   "a process of `" + ShellWords(CommandLine(pid)) + "` that had taken no step",
                   "the run was stopped first");
  }
  // The audit heeds this only for traces that are still cut short once everything has been sent.
  for (const auto& [trace, pid] : output_.OpenTraces()) {
    if (pid != 0 && CommandLine(pid).empty()) notes_.Observe(v1::Observation::KIND_DIED, trace);
  }
  return true;
}

void RunWatch::EndStopped(const std::vector<Descendant>& members, absl::Duration since_step) {
  has_settled_ = has_settled_ || HasSettled(members, since_step);
  if (!has_settled_) return;
  if (others_ != nullptr) {
    if (!others_->Reach(v1::NodeState::STAGE_STOPPING)) return;
    notes_.ExpectDeaths();
    for (const Descendant& member : members) {
      // In a view, the supervisor that is to end them is a member too.
      if (!ProgramName(member.pid).starts_with("twinrun-super")) kill(member.pid, SIGSTOP);
    }
    if (!others_->Reach(v1::NodeState::STAGE_SUSPENDED)) return;
  }
  End(RunOutcome::END_STOPPED);
}

void RunWatch::EndStragglers(const std::vector<Descendant>& members, absl::Duration since_exit) {
  const auto may_train = [&](const Descendant& p) {
    return notes_.IsAttached(p.pid) || HasFrameworkLoaded(p.pid);
  };
  if (since_exit < (std::ranges::any_of(members, may_train) ? kWaitForPython : kWaitForOthers))
    return;
  for (const Descendant& member : members) {
    if (!HasFrameworkLoaded(member.pid)) continue;
    notes_.Observe(v1::Observation::KIND_LEFT_RUNNING, ShellWords(CommandLine(member.pid)));
  }
  End(RunOutcome::END_EXITED);
}

// The probe answers this signal by writing each thread's stack to stderr. Parents come last, so
// that the script's own stack is what the end of stderr shows.
void RunWatch::DumpStacks() {
  constexpr size_t kMostProcesses = 8;
  std::vector<Descendant> members = process_.Members();
  std::erase_if(members, [&](const Descendant& member) { return !notes_.IsAttached(member.pid); });
  for (size_t i = std::min(members.size(), kMostProcesses); i-- > 0;) {
    kill(members[i].pid, SIGRTMAX - 1);
    absl::SleepFor(kPause);
  }
}

void RunWatch::Conclude(RunOutcome& outcome) const {
  outcome.set_end(end_.value_or(RunOutcome::END_EXITED));
  outcome.set_seconds(absl::ToDoubleSeconds(exit_.value_or(Elapsed())));
  const int status = process_.status().value_or(0);
  if (outcome.end() != RunOutcome::END_EXITED) return;
  if (WIFSIGNALED(status)) outcome.set_signal(WTERMSIG(status));
  if (WIFEXITED(status)) outcome.set_exit_code(WEXITSTATUS(status));
}

}  // namespace twinrun
