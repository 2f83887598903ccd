#include "audit/evidence/weights_match.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "audit/compare/trace_scan.h"
#include "audit/evidence/bag.h"
#include "platform/json.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

struct Audited {
  v1::IndexedModel model;
  std::vector<std::string> runs;
};

struct Closings {
  std::vector<v1::IndexedModel> models;
  bool complete = true;
};

Closings ClosingsOf(const fs::path& folder, const v1::RunSummary& run) {
  Closings closings;
  const fs::path run_folder = folder / bag::kRuns / run.name();
  for (const std::string& name : ListFolder(run_folder).value_or(std::vector<std::string>())) {
    if (!name.ends_with(trace::kFileSuffix)) continue;
    TraceScan scan(run_folder / name);
    for (v1::WeightsIndex index; scan.Peek() != nullptr; scan.Pop()) {
      if (scan.Peek()->kind == trace::RecordKind::kClosing &&
          ParseJson(scan.Peek()->label, index).ok())
        std::ranges::copy(index.models(), std::back_inserter(closings.models));
    }
    closings.complete = closings.complete && scan.Finish().end;
  }
  return closings;
}

// Returns the models of the report's runs, by SHA-256. Runs of the search for causes do not count.
std::map<std::string, Audited> AuditedModels(const fs::path& folder, const v1::Report& report) {
  std::map<std::string, Audited> models;
  for (const v1::RunSummary& run : report.runs()) {
    for (const v1::IndexedModel& model : ClosingsOf(folder, run).models) {
      if (model.tensors().empty()) continue;
      Audited& audited = models.try_emplace(model.sha256(), model).first->second;
      if (std::ranges::count(audited.runs, run.name()) == 0) audited.runs.push_back(run.name());
    }
  }
  return models;
}

std::string TypeOf(std::string_view dtype, const auto& shape) {
  return StrCat(dtype, "[", absl::StrJoin(shape, ", "), "]");
}

// Compares a model's tensors with those that the files hold under one prefix.
class Attempt {
 public:
  Attempt(const v1::IndexedModel& model, const WeightsFiles& files, std::string prefix)
      : model_(model), files_(files), prefix_(std::move(prefix)) {}

  // Returns how they differ, or an empty string if they match.
  absl::StatusOr<std::string> Difference() {
    Sha256 all;
    for (const v1::IndexedTensor& tensor : model_.tensors()) {
      const std::string name = NameInFiles(tensor);
      if (name.empty()) return StrCat("it lacks ", tensor.name());
      const StoredTensor& stored = files_.tensors().at(name);
      const std::string type = TypeOf(stored.dtype, stored.shape);
      const std::string audited = TypeOf(tensor.dtype(), tensor.shape());
      if (type != audited)
        return StrCat("its ", name, " is ", type, ", and the run's was ", audited);
      ABSL_RETURN_IF_ERROR(files_.Digest(name, all));
      used_.insert(name);
    }
    same_tensors_ = true;
    if (all.Hex() != model_.sha256())
      return StrCat("it has the tensors of ", model_.label(), ", with other values");
    for (const auto& [name, tensor] : files_.tensors()) {
      if (!name.starts_with(prefix_) || used_.contains(name)) continue;
      if (!IsCopy(name))
        return StrCat("it has the weights of ", model_.label(), ", and ", name, " besides");
    }
    return "";
  }

  bool same_tensors() const { return same_tensors_; }

 private:
  // safetensors keeps only one name of tensors that are tied.
  std::string NameInFiles(const v1::IndexedTensor& tensor) const {
    if (files_.tensors().contains(prefix_ + tensor.name())) return prefix_ + tensor.name();
    const auto first_name = [](const v1::IndexedTensor& one) {
      return one.tied_to().empty() ? one.name() : one.tied_to();
    };
    for (const v1::IndexedTensor& other : model_.tensors()) {
      if (first_name(other) == first_name(tensor) &&
          files_.tensors().contains(prefix_ + other.name()))
        return prefix_ + other.name();
    }
    return "";
  }

  // A module that is used in two places is saved under both names, as views of one storage.
  bool IsCopy(const std::string& name) const {
    const StoredTensor& extra = files_.tensors().at(name);
    return std::ranges::any_of(
        used_, [&](const std::string& other) { return files_.tensors().at(other) == extra; });
  }

  const v1::IndexedModel& model_;
  const WeightsFiles& files_;
  std::string prefix_;
  std::set<std::string> used_;
  bool same_tensors_ = false;
};

// Returns the prefixes that the model may be stored under, such as "" or "state_dict.module.".
std::set<std::string> Prefixes(const v1::IndexedModel& model, const WeightsFiles& files) {
  std::set<std::string> prefixes = {""};
  for (const std::string& tensor_name :
       {model.tensors(0).name(), model.tensors().rbegin()->name()}) {
    for (const auto& [name, tensor] : files.tensors()) {
      if (name.ends_with("." + tensor_name))
        prefixes.insert(name.substr(0, name.size() - tensor_name.size()));
    }
  }
  return prefixes;
}

}  // namespace

absl::StatusOr<v1::WeightsMatch> MatchWeights(const fs::path& folder, const WeightsFiles& files) {
  v1::Report report;
  ABSL_ASSIGN_OR_RETURN(const std::string json, bag::ReadText(folder / bag::kReport));
  ABSL_RETURN_IF_ERROR(ParseJson(json, report));
  const std::map<std::string, Audited> models = AuditedModels(folder, report);
  if (models.empty()) {
    return absl::FailedPreconditionError(
        "the export has no SHA-256 of final weights. A run gives one only if it is a Python "
        "script, and ends or is stopped as planned.");
  }
  v1::WeightsMatch match;
  std::string nearest;
  std::set<std::string> matched;
  // The prefixes with a model's tensors but other contents. A user might load these, so they fail.
  std::map<std::string, std::string> altered;
  for (const auto& [sha256, audited] : models) {
    for (const std::string& prefix : Prefixes(audited.model, files)) {
      Attempt attempt(audited.model, files, prefix);
      ABSL_ASSIGN_OR_RETURN(const std::string difference, attempt.Difference());
      const std::string under_key =
          prefix.empty() ? "" : StrCat("under the key ", absl::StripSuffix(prefix, "."));
      if (!difference.empty()) {
        if (nearest.empty()) nearest = difference;
        // twinrun.checkpoint keeps pending gradients under the weights' names.
        if (attempt.same_tensors() && !prefix.ends_with(".gradients."))
          altered[prefix] = StrCat(under_key, under_key.empty() ? "" : ", ", difference);
        continue;
      }
      matched.insert(prefix);
      if (match.audited()) continue;
      match.set_audited(true);
      match.set_model(audited.model.label());
      match.set_sha256(sha256);
      match.mutable_runs()->Assign(audited.runs.begin(), audited.runs.end());
      match.set_detail(ValidUtf8(under_key));
    }
  }
  std::erase_if(altered, [&](const auto& one) { return matched.contains(one.first); });
  if (match.audited() && altered.empty()) return match;
  v1::WeightsMatch other;
  other.set_detail(ValidUtf8(StrCat(
      altered.empty() ? nearest : altered.begin()->second,
      match.audited() ? StrCat(". It also has the audited ", match.model(), " ", match.detail())
                      : "")));
  return other;
}

bool WeightsAreTheTraces(const fs::path& folder, const v1::RunSummary& run) {
  const Closings closings = ClosingsOf(folder, run);
  std::set<std::string> stated, recorded;
  for (const auto& [model, sha256] : run.weights_sha256()) stated.insert(sha256);
  for (const v1::IndexedModel& model : closings.models) recorded.insert(model.sha256());
  return !closings.complete || std::ranges::includes(recorded, stated);
}

}  // namespace twinrun
