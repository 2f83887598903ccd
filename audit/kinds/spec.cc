#include "audit/kinds/spec.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "audit/job/spec_rules.h"
#include "audit/kinds/diff/sides.h"
#include "audit/kinds/seeds/plan.h"
#include "platform/limits.h"
#include "platform/proto_time.h"
#include "platform/unknown_fields.h"

namespace twinrun {
namespace {

constexpr size_t kMaxSpecSize = size_t{1} << 20;
constexpr int kMaxGpus = 1024;
constexpr char kReferenceProgram[] = "twinrun-reference";
constexpr int kDefaultExplainRuns = 24;
constexpr int kDefaultWindows = 5;
constexpr size_t kMaxRecheckSize = 16 << 10;
constexpr absl::Duration kDefaultStallTimeout = absl::Minutes(30);

bool HasNul(std::string_view text) { return absl::StrContains(text, '\0'); }

// Accepts a spec that already has this command, so that a complete spec can be completed again.
absl::Status SetReferenceCommand(v1::JobSpec& spec) {
  const std::string name = absl::AsciiStrToLower(spec.reference());
  const std::string_view model = absl::StripSuffix(name, "-bf16");
  if (model != "mlp" && model != "cnn" && model != "transformer") {
    return Invalid(
        "there is no reference job '", spec.reference(),
        "'. The choices are mlp, cnn and transformer, with -bf16 after them for bfloat16.");
  }
  const std::vector<std::string> command = {kReferenceProgram, std::string(model),
                                            name.ends_with("-bf16") ? "bf16" : "fp32",
                                            !spec.has_gpus()   ? "auto"
                                            : spec.gpus() == 0 ? "cpu"
                                                               : "cuda"};
  if (!spec.command().empty() && !std::ranges::equal(spec.command(), command)) {
    return Invalid("a reference job is its own command. Drop the command, or the reference.");
  }
  if (!spec.data().empty() || !spec.root().empty()) {
    return Invalid("a reference job reads no files. Drop data and root.");
  }
  spec.mutable_command()->Assign(command.begin(), command.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::JobSpec> CompleteSpec(v1::JobSpec spec) {
  if (spec.version() == 0) spec.set_version(kSpecVersion);
  if (spec.audit() == v1::AUDIT_KIND_UNSPECIFIED) spec.set_audit(v1::AUDIT_KIND_CHECK);
  const bool is_record = spec.audit() == v1::AUDIT_KIND_RECORD;
  if (spec.level() == v1::LEVEL_UNSPECIFIED)
    spec.set_level(is_record ? v1::LEVEL_LIGHT : v1::LEVEL_FULL);
  if (spec.runs() == 0) spec.set_runs(2);
  if (spec.explain_runs() == 0) spec.set_explain_runs(kDefaultExplainRuns);
  if (!spec.has_stall_timeout()) *spec.mutable_stall_timeout() = ToProto(kDefaultStallTimeout);

  if (spec.version() != kSpecVersion) {
    return Invalid("the spec has version ", spec.version(), ", and this twinrun reads version ",
                   kSpecVersion, ". Upgrade twinrun.");
  }
  if (HasUnknownFields(spec)) {
    return Invalid("the spec has an option that the server's twinrun lacks. Upgrade that.");
  }
  if (!v1::AuditKind_IsValid(spec.audit())) {
    return Invalid("the spec asks for a kind of audit that this twinrun lacks. Upgrade twinrun.");
  }
  if (spec.ByteSizeLong() > kMaxSpecSize) {
    return Invalid("the spec is over the limit of 1 MiB. Move long arguments into a file.");
  }
  if (!spec.reference().empty()) ABSL_RETURN_IF_ERROR(SetReferenceCommand(spec));
  if (spec.command().empty() || spec.command(0).empty()) {
    return Invalid(
        "there is no command to audit. Give one, as in: twinrun check -- python train.py");
  }
  if (spec.runs() < 2 || spec.runs() > kMaxRuns) {
    return Invalid("runs is ", spec.runs(), ". Give a number from 2 to ", kMaxRuns, ".");
  }
  if (spec.explain_runs() < 2 || spec.explain_runs() > kMaxRuns) {
    return Invalid("explain_runs is ", spec.explain_runs(), ". Give a number from 2 to ", kMaxRuns,
                   ", or pass --no-explain.");
  }
  if (spec.save_reproducer() && spec.no_explain()) {
    return Invalid(
        "a reproducer comes from the search for causes. Drop --no-explain or --save-reproducer.");
  }
  if (!spec.fix().empty() &&
      (spec.no_explain() || spec.audit() != v1::AUDIT_KIND_CHECK || !spec.baseline().empty())) {
    return Invalid(
        "a patch comes from a check's search for causes. Drop fix, or run a check without "
        "no_explain and baseline.");
  }
  if (spec.as_is() && spec.audit() == v1::AUDIT_KIND_DIAGNOSE) {
    return Invalid(
        "diagnose tries the script with and without each setting by itself. Drop as_is.");
  }
  if (spec.as_is() && spec.enforce()) {
    return Invalid("enforce supplies the deterministic profile, and as_is withholds it. Drop one.");
  }
  const bool uses_baseline = !spec.baseline().empty() || !spec.save_baseline().empty();
  if (spec.training_only() && uses_baseline) {
    return Invalid(
        "a baseline holds the saved tensors too. Drop training_only, and leave files out with "
        "ignore_output.");
  }
  auto& kills = *spec.mutable_kill_after();
  std::ranges::sort(kills);
  kills.erase(std::unique(kills.begin(), kills.end()), kills.end());
  if (kills.size() > kMaxRuns || (!kills.empty() && kills[0] < 1)) {
    return Invalid("kill_after takes up to ", kMaxRuns, " steps, which count from 1.");
  }
  if (spec.audit() != v1::AUDIT_KIND_RESUME && !(kills.empty() && spec.resume_args().empty())) {
    return Invalid("kill_after and resume_args belong to a resume audit. Run one, or drop them.");
  }
  if (spec.gpus() < 0 || spec.gpus() > kMaxGpus) {
    return Invalid("gpus is ", spec.gpus(), ". Give a number from 0 to ", kMaxGpus, ".");
  }
  if (spec.nodes() < 0 || spec.nodes() > kMaxNodes)
    return Invalid("nodes is ", spec.nodes(), ". Give a number from 1 to ", kMaxNodes, ".");
  if (spec.nodes() > 1 && !spec.reference().empty())
    return Invalid("a reference job has one process. Drop nodes.");
  if (spec.nodes() > 1 && (spec.command(0) == "srun" || spec.command(0).ends_with("/srun")))
    return Invalid("srun starts the command on its nodes itself. Drop nodes, or srun.");
  if (spec.has_gpus() && spec.env().contains("CUDA_VISIBLE_DEVICES")) {
    return Invalid("gpus sets CUDA_VISIBLE_DEVICES in each run. Drop one of the two.");
  }
  if (!v1::Level_IsValid(spec.level())) {
    return Invalid("the spec asks for a level that this twinrun lacks. Upgrade twinrun.");
  }
  if (spec.level() == v1::LEVEL_LIGHT && spec.audit() != v1::AUDIT_KIND_CHECK &&
      spec.audit() != v1::AUDIT_KIND_SEEDS && !is_record) {
    return Invalid("resume, diagnose and diff need each step's state. Drop level.");
  }
  if (spec.audit() != v1::AUDIT_KIND_CHECK && uses_baseline) {
    return Invalid("baseline and save_baseline belong to a check. Run one, or drop them.");
  }
  if (!spec.baseline().empty() && !spec.save_baseline().empty()) {
    return Invalid("a job checks against a baseline or saves one. Drop one of the two.");
  }
  if (!spec.baseline().empty() && spec.runs() != 2) {
    return Invalid("one run is checked against a baseline. Drop runs.");
  }
  ABSL_RETURN_IF_ERROR(CompleteSeedsSpec(spec));
  ABSL_RETURN_IF_ERROR(diff::CompleteDiffSpec(spec));
  if (spec.steps() < 0) return Invalid("steps is negative. Leave it out to run to the end.");
  if ((spec.has_timeout() && FromProto(spec.timeout()) <= absl::ZeroDuration()) ||
      FromProto(spec.stall_timeout()) <= absl::ZeroDuration()) {
    return Invalid("a time-out must be longer than zero, such as 90s or 2h.");
  }
  for (const auto& [name, value] : spec.env()) {
    if (name.empty() || absl::StrContains(name, '=') || HasNul(name) || HasNul(value)) {
      return Invalid("'", name, "' cannot be an environment variable. Write NAME=VALUE.");
    }
  }
  if (std::ranges::any_of(spec.command(), HasNul) ||
      std::ranges::any_of(spec.resume_args(), HasNul)) {
    return Invalid("the command holds a NUL, which no program can be given.");
  }
  for (const auto* paths : {&spec.data(), &spec.allow_write()}) {
    for (const std::string& path : *paths) {
      if (path.empty() || HasNul(path)) return Invalid("a path in data or allow_write is empty.");
    }
  }
  return spec;
}

absl::StatusOr<v1::JobSpec> WithRecheckOptions(v1::JobSpec spec, const v1::JobSpec& options) {
  if (spec.audit() != v1::AUDIT_KIND_RECORD)
    return Invalid("that job is no record. Make one: twinrun record -- python train.py");
  *spec.mutable_allow_write() = options.allow_write();
  // A record on nodes was given its GPUs and variables, where any other took the user's own.
  if (spec.nodes() == 0) spec.clear_env();
  if (spec.nodes() == 0) spec.clear_gpus();
  for (const auto& [name, value] : options.env()) (*spec.mutable_env())[name] = value;
  spec.set_explain_runs(options.explain_runs());
  spec.clear_timeout();
  spec.clear_stall_timeout();
  if (options.has_gpus()) spec.set_gpus(options.gpus());
  if (options.has_timeout()) *spec.mutable_timeout() = options.timeout();
  if (options.has_stall_timeout()) *spec.mutable_stall_timeout() = options.stall_timeout();
  return CompleteSpec(std::move(spec));
}

absl::StatusOr<v1::Recheck> CompleteRecheck(v1::Recheck recheck) {
  if (recheck.at() < 0 || (recheck.at() > 0 && recheck.windows() != 0))
    return Invalid("give a number of windows, or one step from 1 to look at, and not both.");
  if (recheck.at() == 0 && recheck.windows() == 0) recheck.set_windows(kDefaultWindows);
  if (recheck.at() == 0 && (recheck.windows() < 2 || recheck.windows() > kMaxRuns)) {
    return Invalid("give from 2 to ", kMaxRuns,
                   " windows, since the first and the last are always run. For one, pass --at.");
  }
  if (recheck.ByteSizeLong() > kMaxRecheckSize || HasNul(recheck.python()))
    return Invalid("the seed and the paths of a recheck are over 16 KiB together, or hold a NUL.");
  return recheck;
}

absl::StatusOr<v1::JobSpec> WithMoreSeeds(v1::JobSpec spec, int seeds) {
  if (spec.audit() != v1::AUDIT_KIND_SEEDS) {
    return Invalid("that job is no seeds audit. `twinrun list` shows the jobs.");
  }
  if (seeds < 1 || seeds > kMaxRuns) return Invalid("add from 1 to ", kMaxRuns, " seeds.");
  spec.set_seeds(spec.seeds() + seeds);
  return CompleteSpec(std::move(spec));
}

}  // namespace twinrun
