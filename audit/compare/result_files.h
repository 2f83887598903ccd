// Compares the files that two runs left, and the metrics that their frameworks logged.

#ifndef AUDIT_COMPARE_RESULT_FILES_H_
#define AUDIT_COMPARE_RESULT_FILES_H_

#include <array>
#include <set>
#include <string>
#include <vector>

#include "audit/compare/doubts.h"
#include "twinrun/v1/results.pb.h"

namespace twinrun {

struct FileComparison {
  int files = 0;
  int metrics = 0;
  // Every difference is a doubt, since any field may hold a time.
  Doubts doubts;
  // The fields that differ and were tolerated, such as `results.json["runtime"]`.
  std::set<std::string> timed;
};

// Knows which names of files and folders only one of two runs has, as with a date in them.
class OwnNames {
 public:
  explicit OwnNames(const std::array<const v1::Results*, 2>& runs);

  // The path with each such name replaced by "*" and its suffix.
  std::string Pattern(const std::string& path) const;
  // Whether the fields are equal, or differ only in times and in such names.
  bool Match(const v1::ResultField& first, const v1::ResultField& second) const;

 private:
  bool IsShared(const std::string& name) const;

  std::array<std::set<std::string>, 2> names_;
};

// A file of each run. One is null if the other has no counterpart.
using FilePair = std::array<const v1::ResultFile*, 2>;

// Pairs files by path, then by pattern and contents, and then by pattern and order.
std::vector<FilePair> PairFiles(const std::array<const v1::Results*, 2>& runs,
                                const OwnNames& names);

// Unless both runs are `whole` (reached the script's end), only finished files are compared.
FileComparison CompareFiles(const std::array<const v1::Results*, 2>& runs, bool whole,
                            Tolerance tolerance);

// Compares a run that was killed and resumed from the step `resumed_from`. It may have logged steps
// twice, recorded different arguments and saved under other names, so only state is compared.
FileComparison CompareFilesAfterRestart(const v1::Results& unbroken, const v1::Results& restarted,
                                        int64_t resumed_from);

}  // namespace twinrun

#endif  // AUDIT_COMPARE_RESULT_FILES_H_
