#include "client/spec/baseline_file.h"

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/kinds/baseline/entries.h"
#include "client/spec/users_file.h"
#include "client/spec/yaml.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr size_t kMaxFileSize = size_t{16} << 20;
constexpr char kHeading[] =
    "# A baseline from `twinrun check --save-baseline`. Commit it, and change it only that way.\n";

absl::Status About(const fs::path& path, std::string_view what) {
  return absl::InvalidArgumentError(StrCat(path.string(), ": ", what));
}

}  // namespace

absl::StatusOr<v1::Baseline> ReadBaselineFile(const fs::path& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, 0, kMaxFileSize + 1);
  if (absl::IsNotFound(text.status()))
    return About(path, "there is no such baseline. Make it with --save-baseline.");
  ABSL_RETURN_IF_ERROR(text.status());
  if (text->size() > kMaxFileSize)
    return About(path, "it is over the limit of 16 MiB for a baseline");
  ABSL_ASSIGN_OR_RETURN(const std::vector<YAML::Node> documents, ParseYaml(*text, path.string()));
  if (documents.size() != 1 || !documents[0].IsMap() || !documents[0]["version"]) {
    return About(path,
                 "this is no baseline. Name a file that --save-baseline wrote, or is to write.");
  }
  v1::Baseline baseline;
  // A later version may have other keys.
  baseline.set_version(documents[0]["version"].as<int>(kBaselineVersion));
  if (baseline.version() == kBaselineVersion) {
    if (const absl::Status read = FromYaml(documents[0], path.string(), baseline); !read.ok()) {
      return absl::InvalidArgumentError(
          StrCat(read.message(), ". Restore the file, or delete it and pass --save-baseline."));
    }
  }
  if (const absl::Status sound = CheckBaseline(baseline); !sound.ok())
    return About(path, sound.message());
  return baseline;
}

absl::StatusOr<v1::Baseline> ReadBaselineToSave(const fs::path& path) {
  const absl::StatusOr<std::string> start = ReadFile(path, 0, 1);
  if (absl::IsNotFound(start.status()) || (start.ok() && start->empty())) return v1::Baseline();
  return ReadBaselineFile(path);
}

absl::StatusOr<std::string> SaveBaselineEntry(const fs::path& path, const v1::JobSpec& spec,
                                              const v1::BaselineEntry& entry) {
  // Read the file again, because it may have changed while the job ran.
  ABSL_ASSIGN_OR_RETURN(v1::Baseline baseline, ReadBaselineToSave(path));
  const v1::BaselineConditions conditions = ConditionsOf(spec);
  if (!baseline.stacks().empty() &&
      baseline.conditions().SerializeAsString() != conditions.SerializeAsString()) {
    return About(path, "it was saved with other flags while this job ran. Run the job again.");
  }
  baseline.set_version(kBaselineVersion);
  *baseline.mutable_conditions() = conditions;
  PutEntry(entry, baseline);
  ABSL_RETURN_IF_ERROR(
      WriteUsersFile(path, kHeading + ToYaml(baseline, {"marks", "outputs", "extras", "gpus"})));
  const int others = baseline.stacks_size() - 1;
  return StrCat("saved stack ", entry.fingerprint().stack_id().substr(0, 6), " in ",
                path.lexically_normal().string(),
                others == 0 ? ""
                            : StrCat(", which also has ", Counted(others, "other stack"),
                                     ". If the bits changed, save those again too"));
}

}  // namespace twinrun
