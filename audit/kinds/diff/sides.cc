#include "audit/kinds/diff/sides.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "audit/job/spec_rules.h"
#include "audit/verdict/repeat_audit.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun::diff {
namespace {

constexpr size_t kCommitDigits = 10;

const google::protobuf::RepeatedPtrField<std::string>& WordsOf(const v1::JobSpec& spec, int side) {
  return side == 0 ? spec.before() : spec.command();
}

bool IsAssignment(const std::string& word) {
  static const RE2 assignment(R"((?s)[A-Za-z_]\w*=.*)");
  return RE2::FullMatch(word, assignment);
}

const v1::Side& SideOf(const v1::Job& job, int side) {
  return side < job.source().sides_size() ? job.source().sides(side) : v1::Side::default_instance();
}

}  // namespace

absl::Status CompleteDiffSpec(v1::JobSpec& spec) {
  const bool has_own_sides = !spec.revisions().empty() || !spec.workers().empty();
  if (spec.audit() != v1::AUDIT_KIND_DIFF) {
    if (spec.before().empty() && !has_own_sides && !spec.allow_rounding()) return absl::OkStatus();
    return Invalid(
        "before, revisions, workers and allow_rounding belong to a diff. Run one, or drop them.");
  }
  if (spec.before().empty() && !has_own_sides) {
    return Invalid(
        "a diff needs two commands, or one with --revisions or --workers, as in: twinrun diff "
        "'python before.py' 'python train.py'");
  }
  if (spec.before().empty()) *spec.mutable_before() = spec.command();
  if (spec.revisions_size() > 2 || std::ranges::count(spec.revisions(), "") > 0)
    return Invalid(
        "give one revision for side A, or one for each side, as in --revisions main,HEAD.");
  if (!spec.workers().empty() &&
      (spec.workers_size() != 2 || std::ranges::count(spec.workers(), "") > 0))
    return Invalid("give a kind of worker for each side, as in --workers cpu,gpu.");
  if (!spec.workers().empty() && spec.env().contains("CUDA_VISIBLE_DEVICES"))
    return Invalid("workers sets CUDA_VISIBLE_DEVICES in each run. Drop one of the two.");
  if (spec.runs() != 2 || spec.to_end() || spec.no_explain() || spec.save_reproducer() ||
      !spec.reference().empty())
    return Invalid(
        "a diff takes none of runs, to_end, no_explain, save_reproducer and reference. Drop them.");
  for (const int side : {0, 1}) {
    const auto program = std::ranges::find_if_not(WordsOf(spec, side), IsAssignment);
    const auto has_nul = [](const std::string& word) {
      return word.find('\0') != std::string::npos;
    };
    if (program == WordsOf(spec, side).end() || program->empty() ||
        std::ranges::any_of(WordsOf(spec, side), has_nul))
      return Invalid("side ", side == 0 ? "A" : "B", " has no command that can be run.");
  }
  return absl::OkStatus();
}

v1::RunPlan PlanSide(const v1::Job& job, int side, const v1::Run* first) {
  v1::RunPlan plan = PlanTwins(job)[0];
  plan.clear_name();
  plan.mutable_measure();
  plan.set_record_results(!job.spec().training_only());
  // As in a shell, variables may come before the program.
  for (const std::string& word : WordsOf(job.spec(), side)) {
    if (plan.command().empty() && IsAssignment(word)) {
      (*plan.mutable_env())[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    } else {
      plan.add_command(word);
    }
  }
  const v1::Side& own = SideOf(job, side);
  if (!own.settings().empty()) *plan.mutable_settings() = own.settings();
  if (own.has_seed()) plan.set_seed(own.seed());
  if (own.has_code()) *plan.mutable_code() = own.code();
  plan.set_vary(own.vary());
  // An operator with no deterministic form must not end a diff.
  plan.set_lenient(!plan.settings().empty());
  if (!own.has_hardware()) return plan;
  v1::Hardware& hardware = *plan.mutable_hardware() = own.hardware();
  if (first == nullptr) return plan;
  const v1::Machine& machine = first->outcome().fingerprint().machine();
  hardware.set_machine_id(machine.id());
  for (const v1::Gpu& gpu : machine.gpus()) {
    if (std::ranges::count(first->gpus(), gpu.uuid()) > 0) hardware.set_gpu_model(gpu.name());
  }
  return plan;
}

std::string DescribeSide(const v1::Job& job, int side) {
  const v1::JobSpec& spec = job.spec();
  const v1::Side& own = SideOf(job, side);
  std::string text = ShellWords({WordsOf(spec, side).begin(), WordsOf(spec, side).end()});
  if (side < spec.revisions_size()) {
    absl::StrAppend(&text, "  at ", spec.revisions(side), " (",
                    own.code().git_commit().substr(0, kCommitDigits), ")");
  }
  if (side < spec.workers_size()) absl::StrAppend(&text, "  on ", spec.workers(side));
  return text;
}

}  // namespace twinrun::diff
