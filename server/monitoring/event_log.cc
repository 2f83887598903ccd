#include "server/monitoring/event_log.h"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "platform/enum_word.h"
#include "platform/text.h"
#include "server/monitoring/job_events.h"

namespace twinrun {

namespace {

constexpr size_t kLongestValue = 400;

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : ValidUtf8(text.substr(0, kLongestValue))) {
    if (c == '"' || c == '\\') quoted += '\\';
    absl::ascii_iscntrl(c) ? absl::StrAppendFormat(&quoted, "\\u%04x", c) : quoted += c;
  }
  return quoted + '"';
}

}  // namespace

void EventLog::Write(std::string_view level, std::string_view event, Fields fields) {
  if (fd_ < 0) return;
  std::string line = absl::StrCat(
      R"({"time":")", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
      R"(","level":")", level, R"(","event":)", Quoted(event));
  for (const auto& [name, value] : fields)
    absl::StrAppend(&line, ",", Quoted(name), ":", Quoted(value));
  line += "}\n";
  const absl::MutexLock lock(mutex_);
  // A pipe that is ready takes PIPE_BUF bytes whole, without waiting.
  pollfd out = {fd_, POLLOUT, 0};
  if (line.size() > PIPE_BUF || poll(&out, 1, 0) != 1 || out.revents != POLLOUT ||
      write(fd_, line.data(), line.size()) != std::ssize(line)) {
    ++dropped_;
  }
}

void EventLog::Note(const JobChange& change) {
  const v1::Job& job = change.after;
  for (const JobEvent& event : EventsOf(change)) {
    if (event.kind == JobEvent::kSubmitted) {
      Info("job_submitted", {{"job", job.id()},
                             {"audit", EnumWord(job.spec().audit())},
                             {"submitter", job.submitter()}});
    } else if (event.kind == JobEvent::kEnded) {
      Info("job_ended", {{"job", job.id()},
                         {"state", EnumWord(job.state())},
                         {"verdict", v1::Verdict_Name(job.verdict())}});
    } else if (event.kind != JobEvent::kSteps) {
      const bool started = event.kind == JobEvent::kRunStarted;
      const bool lost = event.kind == JobEvent::kRunLost;
      Write(lost ? "warning" : "info",
            started ? "run_started"
            : lost  ? "run_lost"
                    : "run_ended",
            {{"job", job.id()},
             {"run", event.run->plan().name()},
             {"attempt", absl::StrCat(event.run->attempt())},
             {"worker", (started ? event.run : event.was)->worker()},
             {"state", EnumWord(event.run->state())},
             {"end", event.run->has_outcome() ? EnumWord(event.run->outcome().end()) : ""}});
    }
  }
}

}  // namespace twinrun
