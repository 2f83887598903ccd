#include "audit/verdict/observations.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/job/framework.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Observation;

constexpr size_t kSubjectsNamed = 3;
constexpr int kSkippedNamed = 100;

struct Generator {
  const char* owner;
  const char* seeding_call;
};

// Returns nothing unless the setting is a seed.
std::optional<Generator> GeneratorOf(v1::Setting setting, bool of_tensorflow) {
  if (setting == v1::SETTING_PYTHON_SEED) return Generator{"Python's", "random.seed(0)"};
  if (setting == v1::SETTING_NUMPY_SEED) return Generator{"NumPy's", "numpy.random.seed(0)"};
  if (setting != v1::SETTING_TORCH_SEED) return std::nullopt;
  return of_tensorflow ? Generator{"TensorFlow's", "tf.random.set_seed(0)"}
                       : Generator{"torch's", "torch.manual_seed(0)"};
}

Generator GeneratorOf(const Observation& draw) {
  return GeneratorOf(draw.setting(), draw.subject() == "tensorflow").value_or(Generator{"a", ""});
}

std::vector<const Observation*> OfKind(const v1::Job& job, Observation::Kind kind) {
  std::vector<const Observation*> found;
  for (const v1::Run& run : job.runs()) {
    for (const Observation& seen : run.outcome().observations()) {
      if (seen.kind() == kind) found.push_back(&seen);
    }
  }
  return found;
}

// The first observation of the kind for each setting.
std::map<v1::Setting, const Observation*> BySetting(const v1::Job& job, Observation::Kind kind) {
  std::map<v1::Setting, const Observation*> found;
  for (const Observation* seen : OfKind(job, kind)) found.emplace(seen->setting(), seen);
  return found;
}

// Lists the subjects of that kind of observation, as in "a, b, c and 4 more". It may be empty.
std::string Subjects(const v1::Job& job, Observation::Kind kind) {
  std::set<std::string> all;
  for (const Observation* seen : OfKind(job, kind)) all.insert(seen->subject());
  const size_t named = std::min(all.size(), kSubjectsNamed);
  return StrCat(absl::StrJoin(all.begin(), std::next(all.begin(), named), ", "),
                all.size() > named ? StrCat(" and ", all.size() - named, " more") : "");
}

std::string DescribeDraw(const Observation& draw) {
  return StrCat("draws from ", GeneratorOf(draw).owner, " global generator ",
                draw.file().empty()
                    ? "and never seeds it"
                    : StrCat("before it seeds it at ", draw.file(), ":", draw.line()));
}

std::vector<const Observation*> Draws(const v1::Job& job) {
  std::vector<const Observation*> draws;
  for (const auto& [setting, draw] : BySetting(job, Observation::KIND_UNSEEDED_DRAW)) {
    if (GeneratorOf(setting, false)) draws.push_back(draw);
  }
  return draws;
}

// A KIND_CHECKPOINT_READ has a detail only if the run also wrote that checkpoint.
bool ResumesAnOldRun(const v1::Job& job) {
  return !OfKind(job, Observation::KIND_OPTIMIZER_LOADED).empty() ||
         std::ranges::any_of(OfKind(job, Observation::KIND_CHECKPOINT_READ),
                             [](const Observation* seen) { return !seen->detail().empty(); });
}

void ReportProfile(const v1::Job& job, v1::Report& report) {
  const auto own = BySetting(job, Observation::KIND_SETTING_OWN);
  const auto undone = BySetting(job, Observation::KIND_SETTING_UNDONE);
  const auto drawn = BySetting(job, Observation::KIND_UNSEEDED_DRAW);
  const bool uses_gpu = std::ranges::any_of(job.runs(), [](const v1::Run& run) {
    return !run.outcome().fingerprint().software().gpus().empty();
  });
  v1::ProfileUse& profile = *report.mutable_profile();
  if (job.spec().as_is() || job.runs().empty() || job.runs(0).plan().settings().empty()) return;
  const v1::Fingerprint& fingerprint = job.runs(0).outcome().fingerprint();
  for (const v1::Setting setting : AllSettings()) {
    profile.add_enforced(setting);
    if (!HasEffect(setting, fingerprint)) continue;
    const bool for_gpu = setting == v1::SETTING_CUDNN || setting == v1::SETTING_CUBLAS_WORKSPACE;
    if (undone.contains(setting)) {
      profile.add_undone(setting);
      if (for_gpu && !uses_gpu) continue;
      report.add_warnings(StrCat("The script switched off a setting of the deterministic profile: ",
                                 SettingName(setting, fingerprint), "."));
    } else if (GeneratorOf(setting, false) ? drawn.contains(setting)
                                           : !own.contains(setting) && (uses_gpu || !for_gpu)) {
      profile.add_supplied(setting);
    }
  }
  for (const Observation* draw : Draws(job)) {
    report.add_warnings(StrCat("The script ", DescribeDraw(*draw),
                               ". twinrun supplied a seed; without one its runs can differ. Call ",
                               GeneratorOf(*draw).seeding_call, " at the top."));
  }
}

}  // namespace

std::vector<v1::Setting> AllSettings() {
  std::vector<v1::Setting> all;
  for (int number = v1::Setting_MIN + 1; number <= v1::Setting_MAX; ++number) {
    all.push_back(static_cast<v1::Setting>(number));
  }
  return all;
}

bool HasEffect(v1::Setting setting, const v1::Fingerprint& fingerprint) {
  const Framework framework = FrameworkOf(fingerprint);
  if (IsTorch(framework)) return true;
  const bool has_gpu = !fingerprint.software().gpus().empty();
  if (setting == v1::SETTING_THREADS || setting == v1::SETTING_CUDNN) return false;
  if (setting == v1::SETTING_CUBLAS_WORKSPACE) return has_gpu;
  // A script of JAX may take its data from tf.data.
  return setting != v1::SETTING_DETERMINISTIC_ALGORITHMS || framework != Framework::kJax ||
         has_gpu || fingerprint.software().packages().contains("tensorflow") ||
         fingerprint.software().packages().contains("tensorflow-cpu");
}

std::string SettingName(v1::Setting setting, const v1::Fingerprint& fingerprint) {
  if (const auto generator = GeneratorOf(setting, HasTensorFlowsSeed(fingerprint)))
    return StrCat(generator->owner, " seed");
  switch (setting) {
    case v1::SETTING_HASH_SEED:
      return "the hash seed";
    case v1::SETTING_DETERMINISTIC_ALGORITHMS:
      return "deterministic algorithms";
    case v1::SETTING_CUDNN:
      return "deterministic cuDNN";
    case v1::SETTING_CUBLAS_WORKSPACE:
      return "cuBLAS's workspace";
    case v1::SETTING_THREADS:
      return "a fixed thread count";
    default:
      return StrCat("setting ", static_cast<int>(setting));
  }
}

void ReportObservations(const v1::Job& job, v1::Report& report) {
  ReportProfile(job, report);
  std::set<std::string> skipped;
  for (const Observation* seen : OfKind(job, Observation::KIND_SKIPPED)) {
    const std::string text = StrCat(seen->subject(), ": ", seen->detail());
    if (skipped.size() < kSkippedNamed && skipped.insert(text).second) {
      report.mutable_coverage()->add_skipped(text);
    }
  }
  std::map<std::string, std::string> copied;
  for (const Observation* seen : OfKind(job, Observation::KIND_HOST_COPY)) {
    copied.emplace(seen->subject(), seen->detail());
  }
  for (const auto& [device, reason] : copied) {
    report.add_warnings(StrCat("The tensors of ", device,
                               " were copied to the host to be digested, "
                               "which is slow but changes no verdict: ",
                               reason, "."));
  }
  std::set<std::string> refused;
  for (const Observation* seen : OfKind(job, Observation::KIND_REFUSED_OPERATOR)) {
    if (!refused.insert(seen->subject()).second) continue;
    report.add_warnings(
        StrCat(seen->subject(),
               seen->file().empty() ? "" : StrCat(" at ", seen->file(), ":", seen->line()),
               " has no deterministic implementation, so it ran as it is."));
  }
  // Only the Python probe notes which operator that is.
  const auto is_lenient_twin = [](const v1::Run& run) { return run.plan().name() == "lenient-1"; };
  if (refused.empty() && std::ranges::any_of(job.runs(), is_lenient_twin)) {
    report.add_warnings(StrCat(
        "An operator has no deterministic implementation, so it ran as it is. It is named by: "
        "twinrun logs ",
        job.id(), "/twin-1"));
  }
  // A checkpoint that resumes no old run is a pretrained model or one to evaluate, which is fine.
  if (const std::string loaded = Subjects(job, Observation::KIND_CHECKPOINT_READ);
      !loaded.empty() && ResumesAnOldRun(job)) {
    report.add_warnings(
        StrCat("The script loaded ", loaded,
               " from the job's folder. If that resumes an old run, leave it out with --exclude."));
  }
  if (!OfKind(job, Observation::KIND_NO_GPU).empty() && !job.spec().has_gpus()) {
    report.add_warnings(
        "torch found no GPU and ran on the CPU, so this says nothing of how the script runs on "
        "one. "
        "Pass --gpus 1 to insist on one, or --gpus 0 if the CPU is meant.");
  }
  if (!OfKind(job, Observation::KIND_XLA_DROPPED).empty()) {
    report.add_warnings(
        "Under the deterministic profile Keras does not compile with XLA, so the runs with the "
        "profile are of another program than the script's own.");
  }
  struct Warning {
    Observation::Kind kind;
    const char* before;
    const char* after;
  };
  static constexpr Warning kWarnings[] = {
      {Observation::KIND_SKIPPED, "These were not compared: ", "."},
      {Observation::KIND_NAN_WEIGHTS, "The final weights hold NaN: ", "."},
      {Observation::KIND_WRITE_REFUSED, "twinrun kept the script from changing ",
       ". Pass --allow-write PATH to let it."},
      {Observation::KIND_OUTSIDE_WRITE, "The script wrote outside its private folder: ", "."},
      {Observation::KIND_INPUT_CHANGED,
       "These were changed during the audit, and a run reads them: ", "."},
      {Observation::KIND_LACKED,
       "You have these and the run did not, so it may have done something else: ", "."},
      {Observation::KIND_NOT_PUBLISHED, "twinrun kept the script from publishing to ", "."},
      {Observation::KIND_SHARED_READ,
       "A run read what another had written, so they did not start alike: ", "."},
      {Observation::KIND_CONNECTION, "The script connected to ",
       ". What it got there may change, so pin the revision of what it downloads."},
      {Observation::KIND_CALLBACK_ADDED, "To see each step, twinrun added a callback to ",
       ". A compiler could round that program differently from the script's own."},
      {Observation::KIND_LOG_CUT, "Only the start of these logs was kept: ", "."},
  };
  for (const Warning& warning : kWarnings) {
    if (const std::string subjects = Subjects(job, warning.kind); !subjects.empty()) {
      report.add_warnings(StrCat(warning.before, subjects, warning.after));
    }
  }
}

std::string UnseededDraws(const v1::Job& job) {
  const std::vector<const Observation*> draws = Draws(job);
  if (draws.empty()) return "";
  return StrCat("the script ",
                absl::StrJoin(draws, "; it ", [](std::string* out, const auto* draw) {
                  *out += DescribeDraw(*draw);
                }));
}

}  // namespace twinrun
