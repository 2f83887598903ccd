#include "worker/workspace/left_files.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

bool LooksLikeCheckpoint(const fs::path& path) {
  static constexpr std::string_view kSuffixes[] = {
      ".bin", ".ckpt", ".distcp",      ".h5",  ".keras", ".pickle", ".pkl",
      ".pt",  ".pth",  ".safetensors", ".tar", ".eqx",   ".index",  ".msgpack"};
  if (std::ranges::count(kSuffixes, path.extension().string()) > 0) return true;
  if (path.filename() == "_CHECKPOINT_METADATA") return true;
  // This recognises the zip file that torch.save writes, under any name.
  const std::string start = ReadFile(path, 0, 512).value_or("");
  return start.starts_with("PK") && absl::StrContains(start, "/data.pkl");
}

}  // namespace

LeftFiles::LeftFiles(std::vector<fs::path> folders)
    : folders_(std::move(folders)), before_(List(/*with_copies=*/true)) {}

std::map<fs::path, fs::file_time_type> LeftFiles::List(bool with_copies) const {
  std::map<fs::path, fs::file_time_type> files;
  static const RE2 in_cache(
      R"(/(?:__pycache__|torchinductor_[^/]*|\.triton|\.nv|(?:huggingface|torch)/hub)/)",
      RE2::Latin1);
  for (const fs::path& folder : folders_) {
    ForEachFileBelow(folder, [&](const fs::path& path) {
      std::error_code ignored;
      const std::string seen = "/" / path.lexically_relative(folder);
      const fs::file_time_type time = fs::last_write_time(path, ignored);
      // A view's layer also gets unchanged copies of some real files.
      const bool is_copy = !with_copies && fs::last_write_time(seen, ignored) == time;
      if (!is_copy && !RE2::PartialMatch(seen, in_cache)) files[path] = time;
    });
  }
  return files;
}

std::map<fs::path, fs::file_time_type> LeftFiles::Left() const {
  std::map<fs::path, fs::file_time_type> left = List(/*with_copies=*/false);
  std::erase_if(left, [&](const auto& file) {
    const auto known = before_.find(file.first);
    return known != before_.end() && known->second == file.second;
  });
  return left;
}

std::vector<fs::path> LeftFiles::Paths() const {
  std::vector<fs::path> paths;
  for (const auto& [path, time] : Left()) paths.push_back(path);
  return paths;
}

fs::path LeftFiles::NewestCheckpoint() const {
  std::pair<fs::file_time_type, fs::path> newest = {fs::file_time_type::min(), {}};
  for (const auto& [path, time] : Left()) {
    if (std::pair(time, path) > newest && LooksLikeCheckpoint(path)) newest = {time, path};
  }
  if (newest.second.empty()) return {};
  // TensorFlow takes a checkpoint by the common start of its files' names.
  if (newest.second.extension() == ".index") return newest.second.replace_extension();
  // Accelerate, the Transformers Trainer, torch.distributed.checkpoint and Orbax each save a
  // folder.
  for (const char* mark :
       {"random_states_0.pkl", "trainer_state.json", ".metadata", "_CHECKPOINT_METADATA"}) {
    std::error_code ignored;
    if (fs::exists(newest.second.parent_path() / mark, ignored)) return newest.second.parent_path();
  }
  return newest.second;
}

std::string LeftFiles::Describe() const {
  const std::map<fs::path, fs::file_time_type> left = Left();
  if (left.empty()) return "";
  return absl::StrCat(ValidUtf8(left.begin()->first.filename().string()),
                      left.size() > 1 ? absl::StrCat(" and ", left.size() - 1, " more") : "");
}

}  // namespace twinrun
