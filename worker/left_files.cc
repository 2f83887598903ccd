#include "worker/left_files.h"

#include "absl/strings/str_cat.h"
#include "platform/text.h"

namespace twinrun {

LeftFiles::LeftFiles(std::vector<fs::path> folders)
    : folders_(std::move(folders)), before_(List()) {}

std::map<fs::path, fs::file_time_type> LeftFiles::List() const {
  std::map<fs::path, fs::file_time_type> files;
  for (const fs::path& folder : folders_) {
    std::error_code error;
    for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      std::error_code ignored;
      if (entry->path().filename() == "__pycache__") entry.disable_recursion_pending();
      if (entry->is_regular_file(ignored)) files[entry->path()] = entry->last_write_time(ignored);
    }
  }
  return files;
}

std::string LeftFiles::Describe() const {
  std::map<fs::path, fs::file_time_type> left = List();
  std::erase_if(left, [&](const auto& file) {
    const auto known = before_.find(file.first);
    return known != before_.end() && known->second == file.second;
  });
  if (left.empty()) return "";
  return absl::StrCat(ValidUtf8(left.begin()->first.filename().string()),
                      left.size() > 1 ? absl::StrCat(" and ", left.size() - 1, " more") : "");
}

}  // namespace twinrun
