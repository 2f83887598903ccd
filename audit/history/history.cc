#include "audit/history/history.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/compare/fingerprint_diff.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::HistoryEntry;

// Returns an empty kind for a field that only follows from others, or cannot change the bits.
std::string_view KindOfChange(const v1::FingerprintDifference& difference, bool stacks_differ) {
  const std::string& field = difference.field();
  if (field == "stack_id" || field == "machine.id" || field == "git_commit" || field == "twinrun" ||
      field.starts_with("unreadable.")) {
    return "";
  }
  if (field.starts_with("software.packages.") && !stacks_differ) return "packages";
  if (field.starts_with("software.") || field.starts_with("machine.")) return "stack";
  if (field == "code_sha256" || field.starts_with("outside_modules.")) return "code";
  if (field.starts_with("data_sha256.")) return "data";
  return field == "command" || field.starts_with("hyperparameters.") ? "arguments" : "settings";
}

// A more informative difference ranks lower. A build id says only that something changed.
int Rank(const v1::FingerprintDifference& difference) {
  const std::string& field = difference.field();
  if (field.starts_with("software.libraries.") || field == "software.torch_commit") return 2;
  return field.starts_with("software.packages.") || field.starts_with("hyperparameters.") ? 1 : 0;
}

// "stack (software.torch 2.12.0 to 2.13.0, and 3 more)".
std::string Describe(std::string_view kind, std::vector<v1::FingerprintDifference> differences) {
  if (kind == "code") return "code";
  std::ranges::stable_sort(differences, {}, Rank);
  const v1::FingerprintDifference& first = differences[0];
  if (kind == "data")
    return StrCat("data (", first.field().substr(first.field().find('.') + 1), ")");
  const auto shown = [](const std::string& value) { return value.empty() ? "nothing" : value; };
  return StrCat(
      kind, " (", first.field(), ": ", shown(first.first()), " to ", shown(first.second()),
      differences.size() > 1 ? StrCat(", and ", differences.size() - 1, " more") : "", ")");
}

// Whether the first run's final weights can stand for the job's bits.
bool Repeats(const v1::Report& report) {
  return report.verdict() == v1::IDENTICAL || !report.baseline().empty();
}

}  // namespace

bool IsInHistory(const v1::Job& of, const v1::Job& job) {
  const v1::JobSpec& spec = job.spec();
  if (!job.has_end_time() || spec.name() != of.spec().name() ||
      (spec.audit() != v1::AUDIT_KIND_CHECK && spec.audit() != v1::AUDIT_KIND_DIAGNOSE)) {
    return false;
  }
  return !spec.name().empty() || (std::ranges::equal(spec.command(), of.spec().command()) &&
                                  job.source().origin() == of.source().origin() &&
                                  job.source().subfolder() == of.source().subfolder());
}

HistoryEntry History::Add(StoredRun first, const v1::Report& report) {
  v1::Fingerprint& fingerprint = *first.run.mutable_outcome()->mutable_fingerprint();
  ForgetHost(fingerprint);
  HistoryEntry entry;
  entry.set_job(first.job.id());
  *entry.mutable_create_time() = first.job.create_time();
  entry.set_verdict(report.verdict());
  entry.set_stack_id(fingerprint.stack_id());
  entry.set_git_commit(fingerprint.git_commit());
  entry.set_steps(first.run.steps());
  if (Repeats(report) && !report.runs().empty())
    entry.set_weights_digest(report.runs(0).weights_digest());
  if (entry.weights_digest().empty()) {
    entry.set_change(HistoryEntry::CHANGE_UNKNOWN);
    entry.set_summary(report.has_obstacle() ? report.obstacle().summary() : "its runs differ");
    return entry;
  }
  const int64_t limit = first.job.spec().steps();
  const auto known = earlier_.find(limit);
  if (known == earlier_.end()) {
    entry.set_change(HistoryEntry::CHANGE_FIRST);
    entry.set_summary(limit == 0 ? "the first" : StrCat("the first with --steps ", limit));
  } else {
    const StoredRun& before = known->second.run;
    const bool same = known->second.weights_digest == entry.weights_digest();
    entry.set_change(same ? HistoryEntry::CHANGE_NONE : HistoryEntry::CHANGE_BITS);
    entry.set_since(before.job.id());
    const bool stacks_differ = StacksDiffer(before.run.outcome().fingerprint(), fingerprint);
    std::map<std::string_view, std::vector<v1::FingerprintDifference>> by_kind;
    for (v1::FingerprintDifference& difference : DiffRuns(before, first)) {
      const std::string_view kind = KindOfChange(difference, stacks_differ);
      if (!kind.empty()) by_kind[kind].push_back(*entry.add_differences() = std::move(difference));
    }
    std::vector<std::string> parts;
    for (const auto& [kind, differences] : by_kind) {
      entry.add_changed(kind);
      parts.push_back(Describe(kind, differences));
    }
    const std::string changes = absl::StrJoin(parts, ", ");
    entry.set_summary(same ? StrCat("same weights as job ", entry.since(),
                                    parts.empty() ? "" : ", despite new ", changes)
                           : StrCat("CHANGED since job ", entry.since(), ", with ",
                                    parts.empty() ? "nothing that is recorded" : "new ", changes));
  }
  earlier_[limit] = {std::move(first), entry.weights_digest()};
  return entry;
}

}  // namespace twinrun
