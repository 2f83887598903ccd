#include "audit/kinds/diff/files.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "audit/compare/result_files.h"
#include "platform/files.h"
#include "re2/re2.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;
using v1::ResultField;
using v1::ResultFile;
using Kind = Finding::Kind;

// No error is measured for a file's values, so they get a wider band than any tensor starts with.
constexpr double kNearArrays = 64 * kFloat32Epsilon;

// Whether the field or the file holds the script's arguments, by its name.
bool HoldsArguments(const ResultFile& file, const ResultField& field) {
  static const RE2 stem(R"((?i)(?:\w+_)?(?:args|arguments|config|hparams|hyper_?parameters))");
  static const RE2 key(
      R"re((?i)\["(?:(?:\w+_)?(?:args|argv|arguments|config|cfg)|command|hparams|hyper_?parameters)"\])re");
  return field.sketch().empty() && (RE2::FullMatch(fs::path(file.path()).stem().native(), stem) ||
                                    RE2::PartialMatch(field.name(), key));
}

bool IsSameNumber(const std::string& first, const std::string& second) {
  double a = 0;
  double b = 0;
  return absl::SimpleAtod(first, &a) && absl::SimpleAtod(second, &b) && a == b;
}

// Nothing if the fields have no numbers to go by.
std::optional<bool> AreNear(const ResultField& first, const ResultField& second) {
  if (first.rounded_size() == 2 && second.rounded_size() == 2)
    return first.rounded(0) == second.rounded(0) || first.rounded(1) == second.rounded(1);
  if (first.sketch().empty() || first.sketch_size() != second.sketch_size()) return std::nullopt;
  return std::ranges::equal(first.sketch(), second.sketch(), [&](double a, double b) {
    return std::abs(a - b) <= kNearArrays * first.sketch(0);
  });
}

class FileComparer {
 public:
  FileComparer(const Both<const v1::Run*>& runs, const Both<RunResults>& results, bool is_precise,
               Findings& findings)
      : runs_(runs), is_precise_(is_precise), findings_(findings) {
    for (const TraceSummary& trace : results[1].traces) {
      for (const Save& save : trace.saves) saved_.insert(save.path());
    }
  }

  void Compare(const FilePair& files) {
    const int side = files[1] == nullptr ? 0 : 1;
    const ResultFile& file = *files[side];
    if (file.kind() == ResultFile::KIND_PRINTED) return;
    if (files[1 - side] == nullptr) {
      if (!file.is_shared() && !file.by_clock())
        Add(Kind::kDoubt, file, "", StrCat("only ", kSideNames[side], " writes it"));
      return;
    }
    // CompareSteps holds only the saves of one step against each other.
    if (IsLeftToSaves(file) && !file.by_clock() && file.has_step() && files[0]->has_step() &&
        file.step() != files[0]->step()) {
      return Add(
          Kind::kKnown, file, "",
          StrCat("last written after step ", files[0]->step(), " against step ", file.step()));
    }
    std::multimap<std::string_view, const ResultField*> firsts;
    for (const ResultField& field : files[0]->fields()) firsts.emplace(field.name(), &field);
    std::vector<const ResultField*> unpaired;
    for (const ResultField& second : file.fields()) {
      const auto first = firsts.lower_bound(second.name());
      if (first == firsts.end() || first->first != second.name()) {
        unpaired.push_back(&second);
        continue;
      }
      CompareFields(file, *first->second, second);
      firsts.erase(first);
    }
    // A renamed key keeps its value.
    std::map<std::string_view, std::pair<int, const ResultField*>> surplus;
    for (const ResultField* field : unpaired)
      surplus[field->digest()] = {surplus[field->digest()].first + 1, field};
    for (const auto& [name, field] : firsts)
      surplus[field->digest()] = {surplus[field->digest()].first - 1, field};
    for (const auto& [digest, own] : surplus) {
      if (own.first == 0 || HoldsArguments(file, *own.second) || IsLeftToSaves(file)) continue;
      Add(Kind::kDoubt, file, own.second->name(),
          StrCat("only ", kSideNames[own.first > 0 ? 1 : 0], " has it"));
    }
  }

 private:
  bool IsLeftToSaves(const ResultFile& file) const {
    return is_precise_ && saved_.contains(file.path()) && !file.path().ends_with(".npy") &&
           !file.path().ends_with(".npz");
  }

  bool IsArgument(const ResultField& first, const ResultField& second) const {
    const auto& firsts = runs_[0]->outcome().fingerprint().hyperparameters();
    return std::ranges::any_of(
        runs_[1]->outcome().fingerprint().hyperparameters(), [&](const auto& one) {
          return firsts.contains(one.first) && IsSameNumber(firsts.at(one.first), first.value()) &&
                 IsSameNumber(one.second, second.value());
        });
  }

  void CompareFields(const ResultFile& file, const ResultField& first, const ResultField& second) {
    ++findings_.fields;
    // A number's origin names its line, which may differ between the sides.
    const bool is_time = !first.origin().empty() && !second.origin().empty() &&
                         (!second.rounded().empty() || first.origin() == second.origin());
    if (first.digest() == second.digest() || is_time) return;
    if (HoldsArguments(file, second) || IsArgument(first, second)) {
      findings_.not_compared.insert(StrCat("the arguments in ", file.path()));
      return;
    }
    const std::optional<bool> are_near = is_precise_ ? AreNear(first, second) : std::nullopt;
    // In a checkpoint, a number that is no state is a framework's bookkeeping.
    const bool is_tensor = second.is_state() && second.rounded().empty() && second.value().empty();
    const bool is_bookkeeping = !second.is_state() && !second.rounded().empty();
    if (are_near.value_or(false) || (IsLeftToSaves(file) && (is_tensor || is_bookkeeping))) return;
    if (!are_near)
      return Add(Kind::kDoubt, file, second.name(), "it is no number, or too near zero to measure");
    const bool has_values = !first.value().empty() && !second.value().empty();
    Add(Kind::kKnown, file, second.name(),
        has_values ? StrCat(first.value(), " against ", second.value()) : "");
  }

  void Add(Kind kind, const ResultFile& file, const std::string& field, const std::string& detail) {
    const bool is_metric = file.kind() == ResultFile::KIND_METRICS;
    Finding finding = MakeFinding(kind, file.has_step() ? file.step() : runs_[1]->steps(),
                                  v1::OUTPUT, is_metric ? field : file.path() + field, detail);
    finding.divergence.set_file(is_metric ? "the logged metrics" : file.path());
    finding.places[1].set_kind(v1::Cause::KIND_OTHER_COMPUTATION);
    finding.places[1].set_summary(
        "the models agree, so it comes from what the script does with their results");
    // A sure difference says more than an earlier doubt.
    const bool outranks = findings_.first && !findings_.first->divergence.file().empty() &&
                          findings_.first->kind != kind;
    if (outranks && kind == Kind::kDoubt) return;
    if (outranks) findings_.first.reset();
    findings_.Add(std::move(finding));
  }

  const Both<const v1::Run*>& runs_;
  bool is_precise_;
  Findings& findings_;
  // The files that B saved tensors to.
  std::set<std::string> saved_;
};

}  // namespace

void CompareResultFiles(const Both<const v1::Run*>& runs, const Both<RunResults>& results,
                        bool is_precise, Findings& findings) {
  const auto& [first, second] = results;
  if (!first.files || !second.files) return;
  const Both<const v1::Results*> files = {&*first.files, &*second.files};
  FileComparer comparer(runs, results, is_precise, findings);
  for (const FilePair& pair : PairFiles(files, OwnNames(files))) comparer.Compare(pair);
}

}  // namespace twinrun::diff
