#include "worker/probe/host_logs.h"

#include "absl/status/status_macros.h"

namespace twinrun {

absl::Status HostLogs::Read(Taker take) {
  ABSL_RETURN_IF_ERROR(ForEachEntry(folder_, [&](std::string_view name, fs::file_type) {
    if (name.starts_with(name_) && name.substr(name_.size()).starts_with('@'))
      logs_.try_emplace(std::string(name), Log{static_cast<int>(logs_.size())});
  }));
  for (auto& [name, log] : logs_) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(folder_ / name, log.offset));
    log.offset += static_cast<int64_t>(take(log.host, text));
  }
  return absl::OkStatus();
}

std::string HostLogs::ReadAll() {
  std::string all;
  Read([&](int, std::string_view text) {
    all.append(text);
    return text.size();
  }).IgnoreError();
  return all;
}

}  // namespace twinrun
