#include "audit/compare/fingerprint_diff.h"

#include <array>
#include <map>
#include <string>

#include "audit/job/message_fields.h"

namespace twinrun {

std::vector<v1::FingerprintDifference> DiffFingerprints(const v1::Fingerprint& first,
                                                        const v1::Fingerprint& second) {
  std::map<std::string, std::array<std::string, 2>> fields;
  for (const auto& [name, value] : FieldsOf(first)) fields[name][0] = value;
  for (const auto& [name, value] : FieldsOf(second)) fields[name][1] = value;
  std::vector<v1::FingerprintDifference> differences;
  for (const auto& [name, values] : fields) {
    // Libraries load on first use, so a run that was stopped sooner may simply not have got there.
    const bool in_one = values[0].empty() || values[1].empty();
    if (values[0] == values[1] || (in_one && name.starts_with("software.libraries."))) continue;
    v1::FingerprintDifference& difference = differences.emplace_back();
    difference.set_field(name);
    difference.set_first(values[0]);
    difference.set_second(values[1]);
  }
  return differences;
}

bool FollowsFromWhatWasRead(const v1::FingerprintDifference& difference) {
  return difference.field().starts_with("data_sha256.") &&
         (difference.field().ends_with("/*") || difference.first().empty() ||
          difference.second().empty());
}

void ForgetHost(v1::Fingerprint& fingerprint) {
  fingerprint.mutable_machine()->clear_host();
  fingerprint.mutable_machine()->clear_kernel();
  for (v1::Gpu& gpu : *fingerprint.mutable_machine()->mutable_gpus()) gpu.clear_uuid();
  for (v1::Gpu& gpu : *fingerprint.mutable_software()->mutable_gpus()) gpu.clear_uuid();
  fingerprint.mutable_environment()->erase("CUDA_VISIBLE_DEVICES");
  fingerprint.clear_node_machines();
}

bool StacksDiffer(const v1::Fingerprint& first, const v1::Fingerprint& second) {
  if (first.stack_id().empty() || second.stack_id().empty()) return false;
  for (const auto& [name, build] : first.software().libraries()) {
    const auto other = second.software().libraries().find(name);
    if (other != second.software().libraries().end() && other->second != build) return true;
  }
  return first.stack_id() != second.stack_id();
}

}  // namespace twinrun
