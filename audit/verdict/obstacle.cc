#include "audit/verdict/obstacle.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "audit/compare/fingerprint_diff.h"
#include "audit/verdict/missing_hardware.h"
#include "audit/verdict/refused_operator.h"
#include "platform/files.h"
#include "platform/follow_on_error.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "platform/version.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Observation;
using v1::Obstacle;
using v1::RunOutcome;

std::string AtLine(const Observation& seen) {
  return StrCat(seen.file().empty() ? "" : StrCat(" at ", seen.file(), ":", seen.line()),
                seen.has_node() ? StrCat(" on node ", seen.node(), " (", seen.host(), ")") : "");
}

// Once a rank has failed, the others fail for the loss of it, and may be heard of first.
const Observation* FirstException(const RunOutcome& outcome) {
  const auto own = std::ranges::find_if(outcome.observations(), [](const Observation& seen) {
    return seen.kind() == Observation::KIND_EXCEPTION && !IsFollowOnError(seen.detail());
  });
  return own != outcome.observations().end()
             ? &*own
             : FindObservation(outcome, Observation::KIND_EXCEPTION);
}

std::string Limit(const google::protobuf::Duration& limit) {
  return absl::FormatDuration(FromProto(limit));
}

// The operator that torch's error names, or nothing.
std::string RefusedIn(std::string_view error) {
  const size_t end = error.find(kNoDeterministicForm);
  if (end == std::string_view::npos) return "";
  const size_t start = error.rfind("RuntimeError: ", end);
  return std::string(error.substr(0, end).substr(
      start == std::string_view::npos ? error.find_last_of(" \n", end - 1) + 1 : start + 14));
}

Trouble RefusalTrouble(const std::string& op, const Observation* exception) {
  Trouble trouble =
      MakeTrouble(Obstacle::KIND_REFUSED_OPERATOR,
                  StrCat(op, exception != nullptr ? AtLine(*exception) : "",
                         " has no deterministic implementation"),
                  "The script asks for deterministic algorithms itself. Replace that operator, or "
                  "pass warn_only=True. `twinrun diagnose` lists all such "
                  "operators, and shows whether they change this job's bits.");
  if (exception != nullptr && !exception->file().empty()) {
    trouble.cause = RefusedOperator(op, exception->file(), exception->line());
  }
  return trouble;
}

std::string StartAdvice(const v1::JobSpec& spec, std::string_view error) {
  if (absl::StrContains(error, "protect")) return "docs/files.md says what each system needs.";
  if (absl::StrContains(error, "secrets")) return "Submit the job again.";
  if (!spec.reference().empty())
    return "Build it against your LibTorch, as docs/frameworks.md says, and put it on the worker's "
           "PATH.";
  const std::string program = spec.command().empty() ? "" : spec.command(0);
  const std::string start = program.substr(0, program.find(' '));
  if (absl::StrContains(start, '='))
    return "No shell reads the command. Set a variable with --env NAME=VALUE.";
  if (start != program && !absl::StrContains(start, '/'))
    return "The command was given as one word. Drop the quotes round it.";
  if (program.ends_with(".py") || program.ends_with(".sh"))
    return StrCat("Put ", program.ends_with(".py") ? "python" : "bash",
                  " in front of the script's name.");
  return "Check the command, and the paths given to --data.";
}

// Returns the path that covers all the refused writes, or the first one's if that is near the root.
std::string RefusedPath(const RunOutcome& outcome, const Observation& first) {
  // A file is often saved under another name first, and then renamed.
  std::string common = first.subject();
  if (first.detail() == "create") common.resize(std::max<size_t>(common.rfind('/'), 1));
  for (const Observation& seen : outcome.observations()) {
    if (seen.kind() != first.kind()) continue;
    while (!common.empty() && !StrCat(seen.subject(), "/").starts_with(common + "/"))
      common.resize(absl::StrContains(common, '/') ? common.rfind('/') : 0);
  }
  return std::ranges::count(common, '/') >= 2 ? common : first.subject();
}

std::optional<Trouble> EndedFromOutside(const v1::Job& job, const v1::Run& run) {
  const RunOutcome& outcome = run.outcome();
  const std::string& name = run.plan().name();
  switch (outcome.end()) {
    case RunOutcome::END_EXITED:
    case RunOutcome::END_STOPPED:
      return std::nullopt;
    case RunOutcome::END_CANCELLED:
      return MakeTrouble(Obstacle::KIND_CANCELLED, "the job was cancelled",
                         "Run it again. For a quicker answer, pass --steps N.");
    case RunOutcome::END_TIMED_OUT:
      return MakeTrouble(
          Obstacle::KIND_TIMED_OUT,
          StrCat(name, " was still running after ",
                 Limit(job.spec().has_timeout() ? job.spec().timeout() : run.plan().timeout()),
                 ", at step ", run.steps()),
          "Raise --timeout, or pass --steps N to check only the first steps.");
    case RunOutcome::END_STALLED:
      return MakeTrouble(
          Obstacle::KIND_TIMED_OUT,
          StrCat(name, " hangs: it took no step and printed nothing for ",
                 Limit(job.spec().stall_timeout()), ", after step ", run.steps()),
          "Its stderr shows where it was. If it is only slow there, raise --stall-timeout.");
    case RunOutcome::END_OVER_LIMIT:
      return MakeTrouble(Obstacle::KIND_OVER_LIMIT, StrCat("in ", name, ", ", outcome.error()),
                         "Pass --steps N or --level light, or raise the server's --trace-limit.");
    case RunOutcome::END_NOT_STARTED:
      return MakeTrouble(Obstacle::KIND_NOT_STARTED,
                         StrCat(name, " did not start: ", outcome.error()),
                         StartAdvice(job.spec(), outcome.error()));
    default:
      return MakeTrouble(Obstacle::KIND_INTERRUPTED, StrCat(name, " was lost: ", outcome.error()),
                         "Run the job again.");
  }
}

std::optional<Trouble> InputLacking(const v1::Run& run) {
  const auto& seen = run.outcome().observations();
  // An input whose observation has a detail may not have been needed, so it gives only a warning.
  const auto lacked = std::ranges::find_if(seen, [](const Observation& each) {
    return each.kind() == Observation::KIND_LACKED && each.detail().empty();
  });
  if (lacked == seen.end()) return std::nullopt;
  const std::string& subject = lacked->subject();
  const std::string name = subject.substr(subject.starts_with('$') ? 1 : 0);
  return MakeTrouble(
      Obstacle::KIND_INPUT_LACKING,
      StrCat("the script asked for ", subject, AtLine(*lacked), ", which you have and ",
             run.plan().name(), " did not"),
      subject.starts_with('$')
          ? StrCat("Pass --env ", name, "=\"", subject,
                   "\", or unset it before you submit the job.")
          : StrCat("Credentials and files that git ignores are not sent to workers. Put it at the "
                   "same path there, pass its settings with --env, send it with a line !",
                   name, " in .twinrunignore, or do without it: --exclude ", ShellWords({name})));
}

std::optional<Trouble> Crash(const v1::Job& job, const v1::Run& run,
                             const std::vector<TraceSummary>& traces) {
  const RunOutcome& outcome = run.outcome();
  const Observation* exception = FirstException(outcome);
  const auto failed = std::ranges::find(traces, trace::EndReason::kFailed, &TraceSummary::end);
  const bool exited = outcome.end() == RunOutcome::END_EXITED;
  const bool bad_exit = exited && (outcome.exit_code() != 0 || outcome.signal() != 0);
  const Observation* child = FindObservation(outcome, Observation::KIND_PROCESS_FAILED);
  if (!bad_exit && exception == nullptr && failed == traces.end() && child == nullptr)
    return std::nullopt;

  const std::string op =
      RefusedIn(exception != nullptr ? exception->detail() : outcome.stderr_tail());
  if (!op.empty()) return RefusalTrouble(op, exception);
  if (const Observation* refused = FindObservation(outcome, Observation::KIND_WRITE_REFUSED)) {
    return MakeTrouble(
        Obstacle::KIND_WRITE_REFUSED,
        StrCat("the script tried to ", refused->detail(), " ", refused->subject(),
               ", and here twinrun can protect that only by refusing"),
        StrCat(
            "Save to a new folder inside the job's, or let it really write there: --allow-write ",
            ShellWords({RefusedPath(outcome, *refused)})));
  }
  const std::string how =
      exception != nullptr ? StrCat("crashed", AtLine(*exception), " with ",
                                    exception->detail().substr(0, exception->detail().find('\n')))
      : !bad_exit && child != nullptr ? StrCat("had a process of ", child->subject(),
                                               AtLine(*child), " end with ", child->detail())
      : !bad_exit                     ? StrCat("had a process fail (", failed->stream.key, ")")
      : outcome.signal() != 0         ? StrCat("was killed by signal ", outcome.signal(), " (",
                                               strsignal(outcome.signal()), ")")
                                      : StrCat("failed with exit code ", outcome.exit_code());
  std::string next =
      StrCat("Fix the script and run it again. All its output: twinrun logs ", job.id());
  if (const Observation* missing = FindObservation(outcome, Observation::KIND_PATH_LEFT_OUT)) {
    next = StrCat(missing->subject(), " is hidden from the run. Pass --data ",
                  ShellWords({missing->subject()}), ", or --root for code in a parent folder.");
  } else if (std::string name;
             RE2::PartialMatch(how, "No module named '(torch|tensorflow|keras|jax)'", &name)) {
    next = StrCat("That Python has no ", name,
                  ". Activate the script's environment, or give its python's path.");
  } else if (RE2::PartialMatch(
                 outcome.stderr_tail(),
                 "unrecognized arguments:.* --(steps|as-is|enforce|runs|json|data)\\b")) {
    next =
        "twinrun's own options go before the command: twinrun check --steps 200 -- python train.py";
  } else if (job.spec().nodes() == 0 && absl::StrContains(outcome.stderr_tail(), "{node")) {
    next = "Placeholders such as {node} are filled in only with --nodes N.";
  } else if (outcome.signal() == SIGKILL) {
    next = "That is usually the system running out of memory. Free some, or use a smaller batch.";
  }
  return MakeTrouble(Obstacle::KIND_CRASHED, StrCat(run.plan().name(), " ", how), next);
}

std::optional<Trouble> NotRecorded(const v1::Run& run) {
  const RunOutcome& outcome = run.outcome();
  const std::string isolation =
      "Python skips the probe under -I, -E and -S, so drop those flags. The probe needs Python "
      "3.10 or later. A C++ program needs a twinrun::Audit.";
  if (const Observation* seen = FindObservation(outcome, Observation::KIND_UNSUPPORTED)) {
    return MakeTrouble(Obstacle::KIND_UNSUPPORTED,
                       StrCat("twinrun cannot record ", seen->subject(), AtLine(*seen)),
                       seen->detail());
  }
  if (const Observation* fault = FindObservation(outcome, Observation::KIND_RECORDER_FAULT)) {
    return MakeTrouble(
        Obstacle::KIND_RECORDER_FAULT,
        StrCat("the recorder failed in ", run.plan().name(), ": ", fault->detail()),
        fault->detail().starts_with("OutOfMemoryError")
            ? "Use a smaller batch or model. A diff takes up to 6 times the memory."
            : "The training itself went on. Unless the disk is full, this is a bug in "
              "twinrun: please report it with this message.");
  }
  if (const Observation* fault = FindObservation(outcome, Observation::KIND_RESULTS_UNREAD)) {
    return MakeTrouble(
        Obstacle::KIND_RECORDER_FAULT,
        StrCat("the files that ", run.plan().name(), " wrote could not be read: ", fault->detail()),
        "Unless the disk is full, this is a bug in twinrun: please report it with this message. "
        "--training-only leaves the files out.");
  }
  if (const Observation* process = FindObservation(outcome, Observation::KIND_NOT_ATTACHED)) {
    return MakeTrouble(
        Obstacle::KIND_NOT_ATTACHED,
        StrCat("the probe did not reach `", process->subject(), "`, which loads a framework"),
        isolation);
  }
  if (FindObservation(outcome, Observation::KIND_ATTACHED) == nullptr) {
    return MakeTrouble(Obstacle::KIND_NOT_ATTACHED, "the probe never attached to a Python process",
                       StrCat("The command must run a Python script. ", isolation));
  }
  if (const Observation* process = FindObservation(outcome, Observation::KIND_LEFT_RUNNING)) {
    return MakeTrouble(
        Obstacle::KIND_NOT_ATTACHED,
        StrCat("the command ended while `", process->subject(), "` was still running"),
        "Make the command wait for the processes that it starts.");
  }
  if (FindObservation(outcome, Observation::KIND_TORCH_IMPORTED) == nullptr) {
    return MakeTrouble(Obstacle::KIND_NO_TORCH,
                       "the script never imported torch, TensorFlow or JAX",
                       "Check that this is the training script.");
  }
  return std::nullopt;
}

// A check accepts a script that only evaluates, unless the script resumed a finished run.
bool OnlyEvaluates(const v1::Job& job, const v1::Run& run) {
  const auto has = [&](Observation::Kind kind) {
    return FindObservation(run.outcome(), kind) != nullptr;
  };
  const v1::AuditKind audit = job.spec().audit();
  return run.outcome().model_calls() > 0 &&
         (audit == v1::AUDIT_KIND_CHECK || audit == v1::AUDIT_KIND_DIFF) &&
         job.spec().save_baseline().empty() &&
         !(has(Observation::KIND_CHECKPOINT_READ) && has(Observation::KIND_OPTIMIZER_LOADED));
}

std::optional<Trouble> BadTraces(const v1::Job& job, const v1::Run& run,
                                 const std::vector<TraceSummary>& traces) {
  const auto bad = [&](const std::string& what, const std::string& next) {
    return MakeTrouble(Obstacle::KIND_BAD_TRACE,
                       StrCat("a trace of ", run.plan().name(), " ", what), next);
  };
  const std::string check_disk = "Check the disk under TMPDIR and TWINRUN_HOME, and run it again.";
  std::set<std::string_view> names;
  for (const TraceSummary& trace : traces) names.insert(SplitPath(trace.path).second);
  for (const std::string& name : run.outcome().traces()) {
    if (!names.contains(name)) return bad("is missing", check_disk);
  }
  // When one stream reaches the step to stop at, the others are cut off where they are.
  const int64_t most_calls = run.plan().stop_after_calls();
  const bool stopped =
      run.outcome().end() == RunOutcome::END_STOPPED &&
      (AnyStopped(traces) || (most_calls > 0 && run.outcome().model_calls() >= most_calls));
  for (const TraceSummary& trace : traces) {
    if (!trace.damage.empty()) return bad(StrCat("is damaged: ", trace.damage), check_disk);
    const auto is_its_death = [&](const Observation& seen) {
      return seen.kind() == Observation::KIND_DIED && trace.path.ends_with("/" + seen.subject());
    };
    if (!trace.end &&
        (!stopped || std::ranges::any_of(run.outcome().observations(), is_its_death))) {
      return bad(
          StrCat("(", trace.stream.key, ") is cut short after step ", trace.steps),
          "Its process was killed before it could finish. Let each process that trains exit.");
    }
  }
  if (std::ranges::none_of(traces, [](const TraceSummary& trace) { return trace.steps > 0; }) &&
      !OnlyEvaluates(job, run)) {
    const Observation* old = FindObservation(run.outcome(), Observation::KIND_CHECKPOINT_READ);
    return MakeTrouble(
        Obstacle::KIND_NO_STEPS,
        run.plan().record_results() && run.outcome().model_calls() == 0
            ? "the script never took a training step, and never called a model"
            : "the script never took a training step",
        old != nullptr
            ? StrCat(
                  "It loaded ", old->subject(),
                  ". If that is from a run that has finished, leave its folder out with --exclude.")
            : "A step is a call of optimizer.step(), or a change of the weights after a "
              "backward pass. Check that these arguments make the script train.");
  }
  return std::nullopt;
}

}  // namespace

Trouble MakeTrouble(Obstacle::Kind kind, const std::string& summary, const std::string& next_step) {
  Trouble trouble;
  trouble.obstacle.set_kind(kind);
  trouble.obstacle.set_summary(summary);
  trouble.obstacle.set_next_step(next_step);
  return trouble;
}

const Observation* FindObservation(const RunOutcome& outcome, Observation::Kind kind) {
  const auto found = std::ranges::find(outcome.observations(), kind, &Observation::kind);
  return found == outcome.observations().end() ? nullptr : &*found;
}

void ReportTrouble(const Trouble& trouble, v1::Report& report) {
  report.set_verdict(v1::INCONCLUSIVE);
  report.clear_divergence();
  *report.mutable_obstacle() = trouble.obstacle;
  if (trouble.cause) *report.mutable_cause() = *report.add_causes() = *trouble.cause;
}

std::optional<Trouble> Unlike(const v1::Run& first, const v1::Run& second) {
  const v1::Fingerprint& one = first.outcome().fingerprint();
  const v1::Fingerprint& other = second.outcome().fingerprint();
  const bool versions_differ =
      !one.twinrun().empty() && !other.twinrun().empty() && one.twinrun() != other.twinrun();
  if (!versions_differ && !StacksDiffer(one, other)) return std::nullopt;
  return MakeTrouble(Obstacle::KIND_STACKS_DIFFER,
                     versions_differ ? "the runs were recorded by different versions of twinrun"
                                     : "the runs used different hardware or numeric libraries",
                     "Give every worker the same environment, and run it again.");
}

std::optional<Trouble> InputChanged(const v1::Run& first, const v1::Run& second) {
  for (const v1::Run* run : {&first, &second}) {
    const Observation* changed = FindObservation(run->outcome(), Observation::KIND_INPUT_CHANGED);
    for (const RunOutcome& phase : run->outcome().earlier_phases()) {
      if (changed == nullptr) changed = FindObservation(phase, Observation::KIND_INPUT_CHANGED);
    }
    if (changed == nullptr) continue;
    return MakeTrouble(Obstacle::KIND_INPUT_CHANGED,
                       StrCat("the runs differ, but ", changed->subject(),
                              ", which the script reads, was changed during the audit"),
                       "Run it again while nothing changes that.");
  }
  const std::optional<Trouble> lacks[] = {InputLacking(first), InputLacking(second)};
  return !lacks[0] ? lacks[1] : !lacks[1] ? lacks[0] : std::nullopt;
}

bool ProfileRefused(const v1::Job& job, const v1::Run& run) {
  const RunOutcome& outcome = run.outcome();
  const auto asks_itself = [](const Observation& seen) {
    return seen.kind() == Observation::KIND_SETTING_OWN &&
           seen.setting() == v1::SETTING_DETERMINISTIC_ALGORITHMS;
  };
  if (job.rules() < kRulesWithResults || run.plan().lenient() ||
      std::ranges::count(run.plan().settings(), v1::SETTING_DETERMINISTIC_ALGORITHMS) == 0 ||
      std::ranges::any_of(outcome.observations(), asks_itself))
    return false;
  // torch.compile and TensorFlow word the error differently, so only this stem is looked for.
  const Observation* exception = FirstException(outcome);
  return exception != nullptr ? absl::StrContainsIgnoreCase(exception->detail(), "determinis")
                              : outcome.exit_code() + outcome.signal() != 0 &&
                                    !RefusedIn(outcome.stderr_tail()).empty();
}

Trouble CutOff(const v1::Job& job, std::string_view what) {
  const auto lost = std::ranges::find(job.runs(), RunOutcome::END_LOST,
                                      [](const v1::Run& run) { return run.outcome().end(); });
  if (lost != job.runs().end() && !job.cancelling() && job.rules() >= kRulesWithNodes)
    return EndedFromOutside(job, *lost).value();
  return MakeTrouble(Obstacle::KIND_CANCELLED, StrCat(what, " was cut off"), "Run it again.");
}

Trouble UnreadTrace() {
  return MakeTrouble(Obstacle::KIND_BAD_TRACE,
                     "a trace that was whole when its run ended could not be read to its end again",
                     "Check the disk under TWINRUN_HOME, and run it again.");
}

std::optional<Trouble> FindTrouble(const v1::Job& job, const v1::Run& run,
                                   const std::vector<TraceSummary>& traces) {
  std::optional<Trouble> trouble = EndedFromOutside(job, run);
  if (!trouble) trouble = InputLacking(run);
  if (!trouble) trouble = Crash(job, run, traces);
  if (trouble && trouble->obstacle.kind() != Obstacle::KIND_CANCELLED) {
    trouble->obstacle.set_stderr_tail(run.outcome().stderr_tail());
  }
  if (!trouble) trouble = NotRecorded(run);
  if (!trouble) trouble = BadTraces(job, run, traces);
  if (const auto missing = trouble ? std::nullopt : FindMissingHardware(job, run, traces))
    trouble = Trouble{*missing, std::nullopt};
  if (trouble) trouble->obstacle.set_run(run.plan().name());
  return trouble;
}

}  // namespace twinrun
