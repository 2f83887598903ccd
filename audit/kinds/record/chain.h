// Joins the parts of a record, each to the earlier one whose checkpoint it loaded.

#ifndef AUDIT_KINDS_RECORD_CHAIN_H_
#define AUDIT_KINDS_RECORD_CHAIN_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "audit/audit.h"
#include "audit/compare/run_comparison.h"
#include "twinrun/v1/part.pb.h"

namespace twinrun {

// A part whose run has ended, with what its files hold.
struct PartFiles {
  v1::Run run;
  // These two are empty unless the part is sealed.
  v1::PartLog log = {};
  std::string log_sha256 = {};
  // `recorded.sound` says that the script finished, and that all of it was recorded.
  EndedRun recorded = {};
  int64_t steps = 0;
  // Why its traces cannot be trusted to hold all of its steps. Empty if they can.
  std::string fault = {};
};

PartFiles ReadPart(const v1::Job& job, const v1::Run& run, const AuditContext& context);

// A part's place in its record.
struct ChainLink {
  const PartFiles* part;
  // Its step 1 follows this step of the record.
  int64_t after_step = 0;
  // How many of its steps lead to the record's end, and whether it is on the way there at all.
  int64_t kept_steps = 0;
  bool is_kept = false;
  // The index of the part that it went on from, and that part's checkpoint.
  std::optional<size_t> earlier = {};
  v1::WrittenFile checkpoint = {};
};

// It points into the parts that it was made from.
struct Chain {
  // One for each part, in their order.
  std::vector<ChainLink> links;
  // The index of the last part that took a step. The record ends where that does.
  size_t last = 0;
  std::vector<std::string> gaps = {};
  // The first gap that leaves steps of the training unrecorded, or nothing.
  std::string missing_steps = {};
  // As Record.seal.
  std::string seal = {};

  int64_t steps() const { return links[last].after_step + links[last].kept_steps; }
};

// There must be at least one part.
Chain JoinParts(std::span<const PartFiles* const> parts);

// The files that the kept steps wrote, in order, with their steps counted over the whole record.
std::vector<v1::WrittenFile> FilesWritten(const v1::Record& record,
                                          absl::FunctionRef<v1::PartLog(int part)> log_of);

// Fills in all but the rechecks.
v1::Record DescribeChain(const Chain& chain);

}  // namespace twinrun

#endif  // AUDIT_KINDS_RECORD_CHAIN_H_
