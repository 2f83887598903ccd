#include "worker/output/run_output.h"

#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "platform/net/rpc.h"
#include "platform/text.h"
#include "worker/workspace/metric_file.h"

namespace twinrun {
namespace {

constexpr int64_t kTailBytes = 8 << 10;
constexpr size_t kTailLines = 20;

bool HasEnded(const trace::Reader& reader) {
  return reader.state() != trace::Reader::State::kCutShort;
}

bool HasStopped(const trace::Reader& reader) {
  return HasEnded(reader) && reader.end_reason() == trace::EndReason::kStopped;
}

// A trace is named TIME-PID-NUMBER. That of another host has its name too, and no process here.
pid_t WriterOf(std::string_view name) {
  const std::vector<std::string_view> parts = absl::StrSplit(name.substr(0, name.find('.')), '-');
  pid_t pid = 0;
  return parts.size() == 3 && absl::SimpleAtoi(parts[1], &pid) ? pid : 0;
}

}  // namespace

RunOutput::Growth RunOutput::Follow(bool run_is_over) {
  Growth growth;
  run_is_over_ = run_is_over;
  for (const std::string& name : ListFolder(folder_).value_or(std::vector<std::string>())) {
    const bool is_calls = name.ends_with(trace::kCallsSuffix);
    const bool is_trace = is_calls || name.ends_with(trace::kFileSuffix);
    const bool is_log = name == "stdout" || name == "stderr";
    // The probe may replace a reproducer as long as it runs.
    const bool is_other =
        name.ends_with(".journal") || name.ends_with(trace::kValuesSuffix) ||
        name.ends_with(trace::kRowsSuffix) || name.ends_with(trace::kOperatorsSuffix) ||
        name == trace::kWeightsFile ||
        (run_is_over && (name == "reproducer" || name == "patch" || name == kMetricsFile ||
                         name == trace::kResultsFile || name == trace::kPartLogFile ||
                         name == trace::kFileListFile));
    if (!is_trace && !is_log && !is_other) continue;
    File& file = files_[name];
    file.is_limited = !absl::StrContains(name, trace::kFileSuffix);
    if (is_trace && !file.reader) file.reader.emplace(folder_ / name);
    if ((is_log || name == kMetricsFile) && !file.text) file.text.emplace(folder_ / name);
    while (const trace::Record* record = is_trace ? file.reader->Next() : nullptr) {
      model_calls_ += is_calls ? 1 : 0;
      if (!is_calls) steps_ = std::max(steps_, record->step);
      file.only_saves = record->kind == trace::RecordKind::kSave && record->step == 0;
    }
    if (is_calls) file.only_saves = !HasStopped(*file.reader);
    // The size is taken after reading, so that the steps reported never exceed the bytes sent.
    std::error_code error;
    const auto size = static_cast<int64_t>(fs::file_size(folder_ / name, error));
    if (error || size <= file.size) continue;
    file.size = size;
    if (!is_other) (is_trace ? growth.traces : growth.logs) = true;
  }
  return growth;
}

absl::Status RunOutput::Send(absl::FunctionRef<absl::Status(v1::AppendRequest&)> append) {
  for (auto& [name, file] : files_) {
    if (file.text) ABSL_RETURN_IF_ERROR(file.text->CatchUp(secrets_, run_is_over_));
  }
  while (true) {
    v1::AppendRequest request;
    auto room = static_cast<int64_t>(kBatchSize);
    for (const auto& [name, file] : files_) {
      const int64_t size = std::min(room, file.sendable() - file.sent);
      if (size == 0) continue;
      v1::FilePiece& piece = *request.add_pieces();
      piece.set_name(name + suffix_);
      piece.set_offset(file.sent);
      ABSL_ASSIGN_OR_RETURN(
          *piece.mutable_data(),
          ReadFile(file.text ? file.text->copy() : folder_ / name, file.sent, size));
      if (piece.data().empty()) return absl::DataLossError(name + " has shrunk");
      room -= size;
    }
    if (request.pieces().empty()) return absl::OkStatus();
    request.set_steps(steps_);
    ABSL_RETURN_IF_ERROR(append(request));
    for (const v1::FilePiece& piece : request.pieces())
      files_[std::string(absl::StripSuffix(piece.name(), suffix_))].sent +=
          std::ssize(piece.data());
  }
}

bool RunOutput::any_stopped() const {
  return std::ranges::any_of(files_, [](const auto& file) {
    return file.second.reader && HasStopped(*file.second.reader);
  });
}

bool RunOutput::all_ended() const {
  return std::ranges::all_of(files_, [](const auto& file) {
    // A stream that holds only saves has no step to stop at.
    return !file.second.reader || HasEnded(*file.second.reader) || file.second.only_saves;
  });
}

int RunOutput::ranks_with_steps() const {
  std::set<int> ranks;
  for (const auto& [name, file] : files_) {
    if (file.reader && !file.only_saves) ranks.insert(file.reader->stream().rank);
  }
  return static_cast<int>(ranks.size());
}

bool RunOutput::HasTrained(pid_t pid) const {
  return std::ranges::any_of(files_, [&](const auto& file) {
    return file.second.reader && WriterOf(file.first) == pid && !file.second.only_saves;
  });
}

std::map<std::string, pid_t> RunOutput::OpenTraces() const {
  std::map<std::string, pid_t> open;
  for (const auto& [name, file] : files_) {
    if (file.reader && !HasEnded(*file.reader)) open[name + suffix_] = WriterOf(name);
  }
  return open;
}

std::vector<std::string> RunOutput::TraceNames() const {
  std::vector<std::string> names;
  for (const auto& [name, file] : files_) {
    if (name.ends_with(trace::kFileSuffix)) names.push_back(name + suffix_);
  }
  return names;
}

std::vector<std::string> RunOutput::ResultNames() const {
  std::vector<std::string> names;
  for (const auto& [name, file] : files_) {
    if (name.ends_with(trace::kCallsSuffix) || name == trace::kResultsFile)
      names.push_back(name + suffix_);
  }
  return names;
}

std::vector<std::string> RunOutput::LogsOverLimit() const {
  std::vector<std::string> names;
  for (const auto& [name, file] : files_) {
    if (file.is_limited && std::max(file.size, file.ready()) > kMaxLogSize) names.push_back(name);
  }
  return names;
}

std::string RunOutput::StderrTail() const {
  const auto file = files_.find("stderr");
  if (file == files_.end()) return "";
  // Secrets are hidden in a longer tail than is kept, so that the cut cannot fall within one.
  std::string text = secrets_.Hide(
      ReadFile(folder_ / "stderr", std::max<int64_t>(0, file->second.size - 8 * kTailBytes))
          .value_or(""));
  text.erase(0, std::max<int64_t>(0, std::ssize(text) - kTailBytes));
  std::vector<std::string_view> lines;
  for (std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    // A progress bar redraws its line after each carriage return, so only the last part is kept.
    while (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(line.substr(line.rfind('\r') + 1));
  }
  return ValidUtf8(
      absl::StrJoin(lines.end() - std::min(lines.size(), kTailLines), lines.end(), "\n"));
}

}  // namespace twinrun
