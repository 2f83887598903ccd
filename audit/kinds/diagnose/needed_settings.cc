#include "audit/kinds/diagnose/needed_settings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/job/framework.h"
#include "audit/planning/minimise.h"
#include "audit/verdict/observations.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

bool IsSeed(v1::Setting setting) {
  return setting == v1::SETTING_PYTHON_SEED || setting == v1::SETTING_NUMPY_SEED ||
         setting == v1::SETTING_TORCH_SEED;
}

std::optional<bool> Repeats(Lab& lab, const v1::Run& first,
                            const std::vector<v1::Setting>& settings, int number,
                            std::string_view at_fault) {
  v1::RunPlan plan = PlanLike(lab.job(), first, std::numeric_limits<double>::infinity(), 0);
  plan.mutable_settings()->Assign(settings.begin(), settings.end());
  plan.set_purpose(settings.empty()
                       ? "trying it with no settings"
                       : StrCat("trying it with ", Counted(std::ssize(settings), "setting")));
  // Use one run more than the twins, since a race that the settings prevented may show only rarely.
  const std::vector<v1::RunPlan> plans =
      Copies(plan, StrCat("settings", number), lab.job().spec().runs() + 1);
  // Compare these runs with each other and not with the twins, since a setting can change the bits
  // without being needed for them to repeat.
  const v1::Report* report = lab.Compare({plans[0], plans[1]});
  if (report != nullptr && report->verdict() == v1::IDENTICAL) report = lab.Compare(plans);
  // A missing setting, such as cuBLAS's, can crash a script. Other obstacles give no answer.
  if (report == nullptr ||
      (report->has_obstacle() && report->obstacle().kind() != v1::Obstacle::KIND_CRASHED))
    return std::nullopt;
  return report->verdict() == v1::IDENTICAL ||
         (report->divergence().may_be_timing() && report->divergence().name() != at_fault);
}

}  // namespace

std::optional<std::vector<v1::Setting>> FindNeededSettings(Lab& lab, const v1::Report& control,
                                                           const v1::Run& first,
                                                           std::string_view at_fault) {
  std::vector<v1::Setting> settings = AllSettings();
  std::erase_if(settings,
                [&](v1::Setting one) { return !HasEffect(one, first.outcome().fingerprint()); });
  const auto supplied = [&](v1::Setting setting) {
    return std::ranges::count(control.profile().supplied(), setting) > 0;
  };
  std::ranges::stable_partition(settings, supplied);
  const auto rest = std::ranges::stable_partition(
      settings, [&](v1::Setting setting) { return IsSeed(setting) && supplied(setting); });
  const auto at = [&](const std::vector<int>& indices) {
    std::vector<v1::Setting> some;
    some.reserve(indices.size());
    for (const int index : indices) some.push_back(settings[index]);
    std::ranges::sort(some);
    return some;
  };
  int tried = 0;
  const Minimal minimal =
      Minimise(settings.size(), rest.begin() - settings.begin(), [&](const std::vector<int>& kept) {
        return Repeats(lab, first, at(kept), ++tried, at_fault);
      });
  return minimal.unsettled.empty() ? std::optional(at(minimal.needed)) : std::nullopt;
}

std::vector<std::string> LinesFor(const std::vector<v1::Setting>& settings, const v1::Run& first) {
  const uint32_t seed = first.plan().seed();
  const auto& read_back = first.outcome().fingerprint().settings();
  // The environment comes first, since it must be set before the framework starts.
  std::vector<std::string> environment;
  std::vector<std::string> calls;
  std::set<std::string> modules;
  const Framework framework = FrameworkOf(first.outcome().fingerprint());
  for (const v1::Setting setting : settings) {
    switch (setting) {
      case v1::SETTING_HASH_SEED:
        environment.insert(environment.begin(),
                           {StrCat("if os.environ.get(\"PYTHONHASHSEED\") != \"", seed,
                                   "\":  # Python reads it only as it starts."),
                            StrCat("    os.execve(sys.executable, [sys.executable, "
                                   "*sys.orig_argv[1:]], os.environ | {\"PYTHONHASHSEED\": \"",
                                   seed, "\"})")});
        continue;
      case v1::SETTING_CUBLAS_WORKSPACE:
        environment.emplace_back(R"(os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8")");
        continue;
      case v1::SETTING_PYTHON_SEED:
        calls.push_back(StrCat("random.seed(", seed, ")"));
        break;
      case v1::SETTING_NUMPY_SEED:
        calls.push_back(StrCat("numpy.random.seed(", seed, ")"));
        break;
      case v1::SETTING_TORCH_SEED:
        calls.push_back(StrCat(HasTensorFlowsSeed(first.outcome().fingerprint())
                                   ? "tensorflow.random.set_seed("
                                   : "torch.manual_seed(",
                               seed, ")"));
        break;
      case v1::SETTING_DETERMINISTIC_ALGORITHMS:
        // In a script of JAX, it may be tf.data that needs it.
        if (framework == Framework::kJax &&
            !first.outcome().fingerprint().software().gpus().empty()) {
          environment.push_back(
              StrCat(R"(os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " )",
                     kXlasSwitch, "\""));
          continue;
        }
        calls.push_back(!IsTorch(framework)
                            ? kTensorFlowsSwitch
                            : StrCat("torch.use_deterministic_algorithms(True",
                                     first.plan().lenient() ? ", warn_only=True)" : ")"));
        break;
      case v1::SETTING_CUDNN:
        calls.insert(calls.end(), {"torch.backends.cudnn.deterministic = True",
                                   "torch.backends.cudnn.benchmark = False"});
        break;
      default:
        calls.push_back(StrCat("torch.set_num_threads(",
                               read_back.contains("threads") ? read_back.at("threads") : "1", ")"));
    }
    modules.insert(calls.back().substr(0, calls.back().find('.')));
  }
  std::vector<std::string> lines = std::move(environment);
  if (!lines.empty()) lines.insert(lines.begin(), "import os, sys");
  if (!modules.empty()) lines.push_back(StrCat("import ", absl::StrJoin(modules, ", ")));
  std::ranges::move(calls, std::back_inserter(lines));
  return lines;
}

}  // namespace twinrun
