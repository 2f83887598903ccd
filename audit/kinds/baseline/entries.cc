#include "audit/kinds/baseline/entries.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "audit/compare/fingerprint_diff.h"
#include "audit/job/message_fields.h"
#include "platform/crypto/sha256.h"

namespace twinrun {
namespace {

using absl::StrCat;

bool TakesPartInTraining(const std::string& package) {
  static constexpr std::string_view kStems[] = {
      "accelerate", "albumentations", "datasets", "deepspeed",  "flash",  "keras",   "lightning",
      "numpy",      "nvidia",         "opencv",   "peft",       "pillow", "pytorch", "scikit",
      "scipy",      "transformers",   "timm",     "tokenizers", "torch",  "triton",  "mkl",
      "xformers",   "tensorflow",     "tf-keras", "jax",        "flax",   "optax",   "equinox"};
  const std::string name = absl::AsciiStrToLower(package);
  return std::ranges::any_of(kStems, [&](std::string_view stem) { return name.starts_with(stem); });
}

std::string Checksum(const v1::BaselineConditions& conditions, v1::BaselineEntry entry) {
  entry.clear_checksum();
  Sha256 all;
  for (const auto& fields : {FieldsOf(conditions), FieldsOf(entry)}) {
    for (const auto& [path, value] : fields) all.AddField(path).AddField(value);
  }
  return all.Hex().substr(0, 16);
}

}  // namespace

v1::BaselineConditions ConditionsOf(const v1::JobSpec& spec) {
  v1::BaselineConditions conditions;
  conditions.set_steps(spec.steps());
  conditions.set_as_is(spec.as_is());
  conditions.set_seed(spec.seed());
  conditions.set_level(spec.level());
  conditions.set_nodes(spec.nodes());
  *conditions.mutable_ignore_output() = spec.ignore_output();
  return conditions;
}

absl::Status AdoptConditions(const v1::BaselineConditions& conditions, v1::JobSpec& spec) {
  const std::map<std::string, std::string> saved = FieldsOf(conditions);
  for (const auto& [path, value] : FieldsOf(ConditionsOf(spec))) {
    const auto there = saved.find(path);
    if (there != saved.end() && there->second == value) continue;
    const std::string flag = absl::StrReplaceAll(path.substr(0, path.find('[')), {{"_", "-"}});
    return absl::InvalidArgumentError(
        StrCat("it was saved ", there == saved.end() ? "without this" : "with another", " --", flag,
               ". Drop the flag, and the baseline's holds. To change it, delete the file and save "
               "it again on each stack."));
  }
  spec.set_steps(conditions.steps());
  spec.set_as_is(conditions.as_is());
  spec.set_seed(conditions.seed());
  spec.set_level(conditions.level());
  spec.set_nodes(conditions.nodes());
  *spec.mutable_ignore_output() = conditions.ignore_output();
  return absl::OkStatus();
}

v1::Fingerprint PortableFingerprint(v1::Fingerprint fingerprint) {
  ForgetHost(fingerprint);
  fingerprint.clear_code_sha256();
  fingerprint.clear_git_commit();
  fingerprint.clear_outside_modules();
  fingerprint.clear_unreadable();
  // Drop absolute paths, since a baseline is committed and other machines keep the data elsewhere.
  google::protobuf::erase_if(*fingerprint.mutable_data_sha256(),
                             [](const auto& data) { return data.first.starts_with('/'); });
  fingerprint.clear_twinrun();
  google::protobuf::erase_if(
      *fingerprint.mutable_software()->mutable_packages(),
      [](const auto& package) { return !TakesPartInTraining(package.first); });
  return fingerprint;
}

const v1::BaselineEntry* EntryFor(const v1::Baseline& baseline,
                                  const v1::Fingerprint& fingerprint) {
  const auto found = std::ranges::find_if(baseline.stacks(), [&](const v1::BaselineEntry& entry) {
    return entry.fingerprint().stack_id() == fingerprint.stack_id() &&
           !StacksDiffer(entry.fingerprint(), fingerprint);
  });
  return found == baseline.stacks().end() ? nullptr : &*found;
}

void PutEntry(v1::BaselineEntry entry, v1::Baseline& baseline) {
  entry.set_checksum(Checksum(baseline.conditions(), entry));
  auto& stacks = *baseline.mutable_stacks();
  google::protobuf::erase_if(stacks, [&](const v1::BaselineEntry& old) {
    return !StacksDiffer(old.fingerprint(), entry.fingerprint());
  });
  *stacks.Add() = std::move(entry);
  std::ranges::stable_sort(
      stacks, {}, [](const v1::BaselineEntry& one) { return one.fingerprint().stack_id(); });
}

absl::Status CheckBaseline(const v1::Baseline& baseline) {
  if (baseline.version() != kBaselineVersion) {
    return absl::InvalidArgumentError(StrCat("it has version ", baseline.version(),
                                             ", and this twinrun reads version ", kBaselineVersion,
                                             ". Upgrade twinrun."));
  }
  constexpr char kAdvice[] = ". Restore the file, or delete it and pass --save-baseline.";
  if (baseline.stacks().empty())
    return absl::InvalidArgumentError(StrCat("it has no stack", kAdvice));
  for (const v1::BaselineEntry& entry : baseline.stacks()) {
    if (entry.checksum() == Checksum(baseline.conditions(), entry)) continue;
    return absl::InvalidArgumentError(StrCat(
        "the entry for stack ", entry.fingerprint().stack_id().substr(0, 6),
        " does not match its checksum, so it was edited, cut short or badly merged", kAdvice));
  }
  return absl::OkStatus();
}

}  // namespace twinrun
