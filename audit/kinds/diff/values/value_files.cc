#include "audit/kinds/diff/values/value_files.h"

#include <algorithm>

#include "platform/json.h"
#include "recorder/trace/trace_reader.h"

namespace twinrun::diff {
namespace {

constexpr int kValuesVersion = 1;

}  // namespace

ValueFile::ValueFile(const std::string& path) : stream_(path) {
  if (!stream_) trace::NoteReadFailure();
  ReadAhead();
}

void ValueFile::ReadAhead() {
  std::string text;
  v1::ValueLine line;
  next_.reset();
  if (!std::getline(stream_, text) || !ParseJson(text, line).ok() ||
      (lines_ == 0 && line.version() != kValuesVersion))
    return;
  ++lines_;
  sites_.insert(sites_.end(), line.sites().begin(), line.sites().end());
  next_ = std::move(line);
}

std::optional<v1::ValueLine> ValueFile::Next(int64_t last_step) {
  if (!next_ || next_->step() > last_step) return std::nullopt;
  std::optional<v1::ValueLine> line = std::move(next_);
  ReadAhead();
  return line;
}

std::optional<int64_t> ValueFile::next_step() const {
  return next_ ? std::optional(next_->step()) : std::nullopt;
}

const v1::ValueSite& ValueFile::site(int number) const {
  const bool is_known = number >= 0 && number < std::ssize(sites_);
  return is_known ? sites_[number] : v1::ValueSite::default_instance();
}

std::list<ValueFile> OpenValueFiles(const v1::Run& run, std::string_view suffix,
                                    const AuditContext& context) {
  std::list<ValueFile> files;
  for (const std::string& path : context.files(run, suffix)) files.emplace_back(path);
  return files;
}

ValuesSummary SummariseValues(const v1::Run& run, const AuditContext& context) {
  ValuesSummary summary;
  int64_t missing = 0;
  int64_t steps = 0;
  std::list<ValueFile> files = OpenValueFiles(run, trace::kValuesSuffix, context);
  summary.is_whole = !files.empty();
  for (ValueFile& file : files) {
    v1::ValueLine last;
    int64_t own_steps = 0;
    while (std::optional<v1::ValueLine> line = file.Next()) {
      last = *std::move(line);
      own_steps = std::max(own_steps, last.step());
    }
    steps = std::max(steps, own_steps);
    summary.is_whole = summary.is_whole && last.has_end();
    summary.end.MergeFrom(last.end());
    summary.epsilon = std::max(summary.epsilon, last.epsilon());
    summary.coarse_inputs = std::max(summary.coarse_inputs, last.coarse_inputs());
    missing += last.end().other_lines();
  }
  for (const std::string_view suffix : {trace::kRowsSuffix, trace::kOperatorsSuffix}) {
    for (ValueFile& file : OpenValueFiles(run, suffix, context)) {
      while (file.Next()) --missing;
    }
  }
  summary.is_whole = summary.is_whole && missing == 0 && steps >= run.steps();
  return summary;
}

}  // namespace twinrun::diff
