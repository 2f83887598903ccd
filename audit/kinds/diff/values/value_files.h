// Reads the files of twinrun/v1/values.proto that a run has sent.

#ifndef AUDIT_KINDS_DIFF_VALUES_VALUE_FILES_H_
#define AUDIT_KINDS_DIFF_VALUES_VALUE_FILES_H_

#include <cstdint>
#include <deque>
#include <fstream>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/audit.h"
#include "twinrun/v1/values.pb.h"

namespace twinrun::diff {

// One file, read line by line. It stops at a line that is not sound.
class ValueFile {
 public:
  explicit ValueFile(const std::string& path);

  // Returns the next line if it is of this step or an earlier one.
  std::optional<v1::ValueLine> Next(int64_t last_step = INT64_MAX);
  // The step of the next line, if there is one.
  std::optional<int64_t> next_step() const;

  // The reference lasts as long as this object. An unknown number gives an empty site.
  const v1::ValueSite& site(int number) const;
  const std::deque<v1::ValueSite>& sites() const { return sites_; }
  int64_t lines() const { return lines_; }

 private:
  void ReadAhead();

  std::ifstream stream_;
  std::optional<v1::ValueLine> next_;
  std::deque<v1::ValueSite> sites_;
  int64_t lines_ = 0;
};

// Opens the run's files that have the suffix, one for each process.
std::list<ValueFile> OpenValueFiles(const v1::Run& run, std::string_view suffix,
                                    const AuditContext& context);

// What a run's processes said at their ends.
struct ValuesSummary {
  // Every process ended its files, and all of their lines are there.
  bool is_whole = false;
  v1::ValuesEnd end;
  double epsilon = 0;
  uint64_t coarse_inputs = 0;
};

ValuesSummary SummariseValues(const v1::Run& run, const AuditContext& context);

}  // namespace twinrun::diff

#endif  // AUDIT_KINDS_DIFF_VALUES_VALUE_FILES_H_
