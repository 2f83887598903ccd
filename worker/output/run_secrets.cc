#include "worker/output/run_secrets.h"

#include <deque>
#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "platform/kinds_of_file.h"
#include "worker/workspace/run_folder.h"

namespace twinrun {
namespace {

constexpr size_t kLargestSettings = 64 << 10;
constexpr int kMostFiles = 200;
constexpr int kMostEntries = 5'000;

void LearnFile(const fs::path& path, Secrets& secrets) {
  std::error_code error;
  if (!fs::is_regular_file(path, error) || fs::file_size(path, error) > kLargestSettings) return;
  const std::string text = ReadFile(path).value_or("");
  secrets.LearnSettings(text);
  // A file of credentials may consist of a bare token.
  const std::string_view whole = absl::StripAsciiWhitespace(text);
  if (IsCredentials(path.native()) && whole.find_first_of(" \n=:") == whole.npos)
    secrets.LearnValue(whole);
}

bool MayHoldSettings(std::string_view path) {
  return IsCredentials(path) || path.ends_with(".yaml") || path.ends_with(".yml") ||
         path.ends_with(".json") || path.ends_with(".toml") || path.ends_with(".ini") ||
         path.ends_with(".cfg");
}

}  // namespace

absl::Status RestoreSecrets(v1::Assignment& assignment, Secrets& secrets) {
  v1::RunPlan& plan = *assignment.mutable_plan();
  v1::JobSpec& spec = *assignment.mutable_job()->mutable_spec();
  const std::map<std::string, std::string> values(plan.secrets().begin(), plan.secrets().end());
  plan.clear_secrets();
  if (std::ssize(values) < assignment.job().secret_count()) {
    return absl::FailedPreconditionError(
        "the server has lost the job's secrets, which no backup holds");
  }
  for (const auto& [mark, value] : values) secrets.LearnValue(value);
  for (auto* words : {spec.mutable_command(), plan.mutable_command(), plan.mutable_arguments()}) {
    for (std::string& word : *words) absl::StrReplaceAll(values, &word);
    secrets.LearnCommand({words->begin(), words->end()});
  }
  for (auto* variables : {spec.mutable_env(), plan.mutable_env()}) {
    for (auto& [name, value] : *variables) absl::StrReplaceAll(values, &value);
  }
  return absl::OkStatus();
}

void LearnInherited(const Environment& environment, const v1::Job& job,
                    const v1::Snapshot& snapshot, Secrets& secrets) {
  for (const auto& [name, value] : environment) {
    std::error_code ignored;
    // GOOGLE_APPLICATION_CREDENTIALS, for one, names a file.
    if (!value.starts_with('/') || !fs::exists(value, ignored)) {
      secrets.LearnVariable(name, value);
    } else if (IsCredentials(value)) {
      LearnFile(value, secrets);
    }
  }
  if (const auto home = environment.find("HOME"); home != environment.end()) {
    for (const char* name : {".aws/credentials", ".cache/huggingface/token", ".comet.config",
                             ".kaggle/kaggle.json", ".netrc"}) {
      LearnFile(fs::path(home->second) / name, secrets);
    }
  }
  const fs::path root = OriginalRoot(job);
  int files = 0;
  std::deque<fs::path> folders;
  for (const v1::SnapshotEntry& entry : snapshot.entries()) {
    if (entry.kind() != v1::SnapshotEntry::KIND_IN_PLACE) continue;
    const std::string_view name = SplitPath(entry.path()).second;
    if (IsCredentials(entry.path()) || (MayHoldSettings(name) && ++files <= kMostFiles))
      LearnFile(root / entry.path(), secrets);
    if (!fs::path(name).has_extension() && !IsToolsFolder(name))
      folders.push_back(root / entry.path());
  }
  // The search is breadth-first and bounded, since deeper folders may hold a dataset.
  for (int seen = 0; !folders.empty() && seen < kMostEntries; folders.pop_front(), ++seen) {
    const fs::path folder = folders.front();
    ForEachEntry(folder, [&](std::string_view name, fs::file_type type) {
      if (++seen >= kMostEntries) return;
      const fs::path path = folder / name;
      if (type == fs::file_type::directory) {
        folders.push_back(path);
      } else if (IsCredentials(path.native()) || (MayHoldSettings(name) && ++files <= kMostFiles)) {
        LearnFile(path, secrets);
      }
    }).IgnoreError();
  }
}

}  // namespace twinrun
