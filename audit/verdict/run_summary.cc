#include "audit/verdict/run_summary.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "platform/crypto/sha256.h"

namespace twinrun {
namespace {

// The closing record is used only for LibTorch programs, which give no SHA-256. In Python it also
// holds any garbage that has not been collected.
std::string WeightsDigest(const v1::RunSummary& summary, const std::vector<TraceSummary>& traces) {
  std::multiset<std::string> parts;
  for (const auto& [model, sha256] : summary.weights_sha256()) parts.insert(sha256);
  for (const TraceSummary& trace : traces) {
    if (trace.closing && summary.weights_sha256().empty()) {
      parts.emplace(trace.closing->begin(), trace.closing->end());
    }
  }
  Sha256 all;
  for (const std::string& part : parts) all.AddField(part);
  return parts.empty() ? "" : all.Hex().substr(0, 32);
}

}  // namespace

v1::RunSummary Summarise(const v1::Run& run, const std::vector<TraceSummary>& traces) {
  v1::RunSummary summary;
  summary.set_name(run.plan().name());
  summary.set_seconds(run.outcome().seconds());
  *summary.mutable_fingerprint() = run.outcome().fingerprint();
  for (const TraceSummary& trace : traces) {
    if (trace.steps > std::max<int64_t>(summary.steps(), 1)) {
      summary.set_seconds_per_step(trace.later_steps_ns * 1e-9 / (trace.steps - 1));
    }
    summary.set_steps(std::max(summary.steps(), trace.steps));
    summary.mutable_metrics()->insert(trace.metrics.begin(), trace.metrics.end());
    summary.set_recorder_seconds(summary.recorder_seconds() + trace.recorder_ns * 1e-9);
  }
  // Streams of a pool share a key, so their models are numbered in an order that twins agree on.
  std::map<std::string, std::vector<std::string>> weights;
  for (const v1::Observation& seen : run.outcome().observations()) {
    if (seen.kind() == v1::Observation::KIND_FINAL_WEIGHTS)
      weights[seen.subject()].push_back(seen.detail());
  }
  for (auto& [model, digests] : weights) {
    std::ranges::sort(digests);
    for (size_t i = 0; i < digests.size(); ++i) {
      (*summary.mutable_weights_sha256())[i == 0 ? model : absl::StrCat(model, " (", i + 1, ")")] =
          digests[i];
    }
  }
  summary.set_weights_digest(WeightsDigest(summary, traces));
  return summary;
}

}  // namespace twinrun
