#include "audit/kinds/diagnose/factors.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "audit/job/framework.h"
#include "audit/job/gpus.h"
#include "audit/verdict/diff_command.h"
#include "platform/text.h"
#include "platform/version.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Sensitivity;

constexpr double kSecondsPerRun = 120;
constexpr int64_t kLeastSteps = 10;

const v1::Fingerprint& FingerprintOf(const v1::Run& run) { return run.outcome().fingerprint(); }

std::string SettingOf(const v1::Run& run, const std::string& name) {
  const auto& settings = FingerprintOf(run).settings();
  return settings.contains(name) ? settings.at(name) : "";
}

// Returns text such as "2 instead of 1", or an empty string if the values are unknown or equal.
std::string Change(const std::string& before, const std::string& after) {
  return before.empty() || after.empty() || before == after ? ""
                                                            : StrCat(after, " instead of ", before);
}

struct Test {
  v1::Factor factor;
  std::string name;
  // Adjusts the run's plan. Returns why the factor cannot be tested, or an empty string.
  std::function<std::string(v1::RunPlan&)> plan;
  // Describes the change as the run recorded it. An empty string means that it had no effect.
  std::function<std::string(const v1::Run&)> read_back;
  std::string why_not;
};

std::string Observed(const v1::Run& run) {
  std::string detail;
  for (const v1::Observation& seen : run.outcome().observations()) {
    if (seen.kind() == v1::Observation::KIND_VARIED) detail = seen.detail();
  }
  return detail;
}

std::string PlanInstructionSet(const v1::Run& first, v1::RunPlan& plan) {
  const std::string& now = FingerprintOf(first).software().torch_cpu_capability();
  if (!IsTorch(FrameworkOf(FingerprintOf(first)))) return "twinrun can change it only for torch";
  if (now != "AVX512" && now != "AVX2") return "this CPU has no lower one to use";
  auto& env = *plan.mutable_env();
  env["ATEN_CPU_CAPABILITY"] = now == "AVX512" ? "avx2" : "default";
  env["ONEDNN_MAX_CPU_ISA"] = now == "AVX512" ? "AVX2" : "SSE41";
  env["MKL_ENABLE_INSTRUCTIONS"] = now == "AVX512" ? "AVX2" : "SSE4_2";
  return "";
}

std::string PlanMachine(Lab& lab, v1::RunPlan& plan) {
  const auto& machines = lab.context().machines;
  if (const v1::Run* known = lab.Find(plan.name())) {
    const bool there =
        std::ranges::count(machines, known->plan().machine_id(), &v1::Machine::id) > 0;
    if (!there && known->state() == v1::Run::STATE_QUEUED) lab.Cancel(plan.name());
    return "";
  }
  for (const v1::Machine& machine : machines) {
    const bool serves = CheckGpus(lab.job().spec(), machine).ok();
    if (serves && machine.id() != lab.job().machine_id()) plan.set_machine_id(machine.id());
  }
  return plan.machine_id().empty() ? "no worker is of another kind" : "";
}

std::string MachineOf(const v1::Run& run) {
  const v1::Machine& machine = FingerprintOf(run).machine();
  return StrCat(machine.cpu_model(), ", ", Counted(machine.cores(), "core"),
                machine.gpus().empty() ? "" : ", " + machine.gpus(0).name(), " (machine ",
                machine.id().substr(0, 6), ")");
}

std::vector<Test> Tests(Lab& lab, const v1::Run& first) {
  const auto always = [](v1::RunPlan&) { return ""; };
  const auto on_gpu = [&](v1::RunPlan&) {
    return FingerprintOf(first).software().gpus().empty() ? "the job uses no GPU" : "";
  };
  const auto settings = [&](const std::vector<std::string>& names) {
    return [&first, names](const v1::Run& run) {
      std::vector<std::string> changes;
      for (const std::string& name : names) {
        const std::string change = Change(SettingOf(first, name), SettingOf(run, name));
        if (!change.empty())
          changes.push_back(names.size() > 1 ? StrCat(name, " ", change) : change);
      }
      return absl::StrJoin(changes, ", ");
    };
  };
  return {
      {v1::FACTOR_THREAD_COUNT, "thread count",
       [&](v1::RunPlan& plan) {
         if (FrameworkOf(FingerprintOf(first)) == Framework::kJax)
           return "JAX always uses all of its cores";
         for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"}) {
           (*plan.mutable_env())[name] = SettingOf(first, "threads") == "1" ? "2" : "1";
         }
         return "";
       },
       settings({"threads"}),
       "the count stayed as it was: the script sets it, or there is one core"},
      {v1::FACTOR_INSTRUCTION_SET, "CPU instruction set",
       [&](v1::RunPlan& plan) { return PlanInstructionSet(first, plan); },
       [&](const v1::Run& run) {
         return Change(FingerprintOf(first).software().torch_cpu_capability(),
                       FingerprintOf(run).software().torch_cpu_capability());
       },
       "torch kept to the same one"},
      {v1::FACTOR_HASH_SEED, "hash seed",
       [&](v1::RunPlan& plan) {
         (*plan.mutable_env())["PYTHONHASHSEED"] = SettingOf(first, "hash_seed") == "1" ? "2" : "1";
         return "";
       },
       settings({"hash_seed"}), "the command sets it itself"},
      {v1::FACTOR_LOADER_WORKERS, "loader workers", always, Observed,
       "the script reads from no DataLoader"},
      {v1::FACTOR_EARLIER_FILES, "files left by an earlier run",
       [&](v1::RunPlan& plan) {
         plan.add_earlier_phases()->set_kill_after(lab.job().spec().steps());
         return "";
       },
       Observed, "a run leaves none in its folder"},
      {v1::FACTOR_CPU_LOAD, "CPU load",
       [](v1::RunPlan& plan) {
         plan.set_exclusive(true);
         return "";
       },
       Observed, "the script was not seen to wait for a core"},
      {v1::FACTOR_TF32, "TF32 in products of matrices", on_gpu,
       settings({"cuda.matmul.allow_tf32", "cuda.matmul.fp32_precision"}),
       "the script sets it itself"},
      {v1::FACTOR_CUDNN_TF32, "TF32 in cuDNN", on_gpu,
       settings({"cudnn.allow_tf32", "cudnn.conv.fp32_precision"}), "the script sets it itself"},
      {v1::FACTOR_CUDNN_BENCHMARK, "cuDNN benchmark", on_gpu, settings({"cudnn.benchmark"}),
       "the script sets it itself"},
      // This test is last, since its plan depends on the connected workers, which may change.
      {v1::FACTOR_MACHINE, "another kind of machine",
       [&](v1::RunPlan& plan) { return PlanMachine(lab, plan); },
       [&](const v1::Run& run) {
         return run.attempt() == 0 ? "" : Change(MachineOf(first), MachineOf(run));
       },
       "the other worker left"},
  };
}

void Conclude(const Test& test, bool first_was_stopped, const v1::Run& run,
              const v1::Report& report, Sensitivity& result) {
  const std::string change = test.read_back(run);
  const bool failed = report.verdict() == v1::INCONCLUSIVE && run.attempt() > 0;
  if (!change.empty() && report.obstacle().kind() == v1::Obstacle::KIND_NO_STEPS) {
    result.set_effect(Sensitivity::EFFECT_CHANGES_BITS);
    result.set_detail(StrCat(change, "; the script then takes no step"));
  } else if (test.factor == v1::FACTOR_EARLIER_FILES && report.verdict() == v1::IDENTICAL &&
             first_was_stopped) {
    result.set_detail("--steps stopped the earlier run before it could leave all its files");
  } else if (failed || change.empty()) {
    result.set_detail(failed ? report.obstacle().summary() : test.why_not);
  } else {
    result.set_effect(report.has_divergence() ? Sensitivity::EFFECT_CHANGES_BITS
                                              : Sensitivity::EFFECT_SAME_BITS);
    if (report.has_divergence()) *result.mutable_divergence() = report.divergence();
    result.set_detail(change);
  }
}

}  // namespace

bool TestFactors(Lab& lab, const v1::Run& first, v1::Diagnosis& diagnosis) {
  for (const Test& test : Tests(lab, first)) {
    if (test.factor == v1::FACTOR_CUDNN_TF32 && lab.job().rules() < kRulesWithNodes) continue;
    v1::RunPlan plan = PlanLike(lab.job(), first, kSecondsPerRun, kLeastSteps);
    const std::string name = absl::AsciiStrToLower(v1::Factor_Name(test.factor));
    plan.set_name(absl::StrReplaceAll(name, {{"_", "-"}}));
    plan.set_purpose(StrCat("testing ", test.name));
    plan.set_vary(test.factor);
    Sensitivity result;
    result.set_factor(test.factor);
    const bool covers_cudnn = test.factor == v1::FACTOR_TF32 && lab.job().rules() < kRulesWithNodes;
    result.set_name(covers_cudnn ? "TF32" : test.name);
    result.set_effect(Sensitivity::EFFECT_NOT_TESTED);
    result.set_detail(test.plan(plan));
    if (result.detail().empty()) {
      const v1::Report* report = lab.Compare({first.plan(), plan}, /*across_stacks=*/true);
      if (report == nullptr) return false;
      Conclude(test, first.outcome().end() == v1::RunOutcome::END_STOPPED, *lab.Find(plan.name()),
               *report, result);
      const std::string& job = lab.job().id();
      if (result.has_divergence() && CanBeSide(plan) && lab.job().spec().reference().empty())
        result.set_next_step(
            DiffAdvice(StrCat(job, "/", first.plan().name(), " ", job, "/", plan.name())));
    }
    *diagnosis.add_sensitivities() = std::move(result);
  }
  return true;
}

}  // namespace twinrun
