#include "audit/kinds/diff/rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>

#include "absl/strings/str_cat.h"
#include "audit/kinds/diff/values/value_files.h"
#include "recorder/trace/trace_format.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;
using Kind = Finding::Kind;

struct RowNumbers {
  double norm;
  double error;
  std::array<double, 4> projections;
};

// One output of one call.
struct Output {
  v1::MeasuredRows about;
  const v1::ValueSite* site = nullptr;
  // The samples of the side's evaluation that it holds: those before it, and those up to its end.
  int64_t first_sample = 0;
  int64_t end_sample = 0;
  // Over its rows, in the root mean square.
  double norm = 0;
  double error = 0;
};

struct Row : RowNumbers {
  const Output* output;
};

// What one side evaluated after one step.
struct Evaluation {
  std::deque<Output> outputs;
  // By their length.
  std::map<int64_t, std::vector<Row>> rows;
  int processes = 0;

  void Add(v1::MeasuredRows about, const v1::ValueSite& site) {
    const Output last = outputs.empty() ? Output() : outputs.back();
    const bool is_new = last.about.call() != about.call() && about.token() <= 1;
    const int64_t first = is_new ? last.end_sample : last.first_sample;
    const int64_t end =
        std::max(last.end_sample, first + (about.shape().empty() ? 0 : about.shape(0)));
    const std::string numbers = std::move(*about.mutable_numbers());
    Output& output = outputs.emplace_back(std::move(about), &site, first, end);
    const size_t count = numbers.size() / sizeof(RowNumbers);
    for (size_t i = 0; i < count; ++i) {
      RowNumbers row = {};
      std::memcpy(&row, &numbers[i * sizeof(row)], sizeof(row));
      if (std::isnan(row.error)) row.error = HUGE_VAL;
      if (std::isnan(row.projections[0])) row.projections[0] = HUGE_VAL;
      rows[output.about.row_length()].push_back({row, &output});
      output.norm = std::hypot(output.norm, row.norm / std::sqrt(count));
      output.error = std::hypot(output.error, row.error / std::sqrt(count));
    }
  }
};

Evaluation ReadEvaluation(std::list<ValueFile>& files, int64_t step) {
  Evaluation evaluation;
  for (ValueFile& file : files) {
    evaluation.processes += file.next_step() == step ? 1 : 0;
    while (const std::optional<v1::ValueLine> line = file.Next(step)) {
      for (const v1::MeasuredRows& rows : line->rows())
        evaluation.Add(rows, file.site(rows.site()));
    }
  }
  return evaluation;
}

class RowComparison {
 public:
  RowComparison(const Both<Evaluation>& sides, int64_t step, const Band& band, Findings& findings)
      : sides_(sides), step_(step), band_(band), findings_(findings) {
    const auto shape = [](const Output& one) {
      return std::vector(one.about.shape().begin(), one.about.shape().end());
    };
    is_alike_ = sides[0].processes == 1 && sides[1].processes == 1 &&
                std::ranges::equal(sides[0].outputs, sides[1].outputs, {}, shape, shape);
  }

  void Run() {
    findings_.first_calls[step_] =
        CallsOf({&sides_[0].outputs.front(), &sides_[1].outputs.front()});
    const int64_t before = findings_.rows;
    for (const auto& [length, seconds] : sides_[1].rows) {
      if (sides_[0].rows.contains(length)) Compare({sides_[0].rows.at(length), seconds});
    }
    Both<const Output*> alone = {};
    for (const int side : {0, 1}) {
      for (const auto& [length, rows] : sides_[side].rows) {
        if (sides_[1 - side].rows.contains(length)) continue;
        LeaveOut(side, rows[0]);
        alone[side] = rows[0].output;
      }
    }
    if (alone[0] != nullptr && alone[1] != nullptr) {
      Add(Kind::kDoubt, alone,
          StrCat("its rows have ", alone[1]->about.row_length(), " values, and those of A ",
                 alone[0]->about.row_length()));
    } else if (findings_.rows == before) {
      Add(Kind::kDoubt, {&sides_[0].outputs.front(), &sides_[1].outputs.front()},
          "the two sides' outputs have no rows of one length to compare");
    }
    CheckAccuracy();
    if (!found_.empty()) findings_.Add(found_.begin()->second);
  }

 private:
  // A row near zero may have as much error as its neighbours.
  static double SizeOf(const Row& row) { return std::max(row.norm, row.output->norm); }

  static double Distance(const Row& first, const Row& second) {
    double square = 0;
    for (size_t i = 0; i < first.projections.size(); ++i)
      square += std::pow(first.projections[i] - second.projections[i], 2);
    if (square == 0) return 0;
    return std::sqrt(square / first.projections.size()) / std::max(SizeOf(first), SizeOf(second));
  }

  double Allowed(const Row& first, const Row& second) const {
    const auto error = [](const Row& row) { return std::max(row.error, row.output->error); };
    return std::min(band_.widest(), band_.Allowed({error(first), error(second)},
                                                  std::max(SizeOf(first), SizeOf(second))));
  }

  bool IsSame(const Row& first, const Row& second) const {
    return Distance(first, second) <= Allowed(first, second);
  }

  // The indexes of the rows that match none of the others.
  std::vector<size_t> Unmatched(const std::vector<Row>& rows, std::vector<Row> others) const {
    const auto key = [](const Row& row) { return row.projections[0]; };
    std::ranges::sort(others, {}, key);
    std::vector<size_t> unmatched;
    for (size_t i = 0; i < rows.size(); ++i) {
      const double reach = 4 * Allowed(rows[i], rows[i]) * SizeOf(rows[i]);
      const auto from = std::ranges::lower_bound(others, key(rows[i]) - reach, {}, key);
      const auto to = std::ranges::upper_bound(others, key(rows[i]) + reach, {}, key);
      if (std::none_of(from, std::max(from, to),
                       [&](const Row& other) { return IsSame(rows[i], other); }))
        unmatched.push_back(i);
    }
    return unmatched;
  }

  void Compare(Both<std::vector<Row>> rows) {
    // A lone number, such as a batch's mean loss, depends on how the batches are cut.
    for (std::vector<Row>& side : rows)
      std::erase_if(
          side, [&](const Row& row) { return !is_alike_ && row.output->about.shape().empty(); });
    if (rows[0].empty() || rows[1].empty()) return;
    findings_.rows += std::min(std::ssize(rows[0]), std::ssize(rows[1]));
    const auto is_same = [&](const Row& first, const Row& second) { return IsSame(first, second); };
    const auto [first, second] = std::ranges::mismatch(rows[0], rows[1], is_same);
    if (first == rows[0].end() && second == rows[1].end()) return;
    const bool has_pair = first != rows[0].end() && second != rows[1].end();
    if (is_alike_ && has_pair) return AddRows(Kind::kValue, *first, *second);

    const Both<std::vector<size_t>> left = {Unmatched(rows[0], rows[1]),
                                            Unmatched(rows[1], rows[0])};
    const bool may_be_padding = rows[0].size() != rows[1].size() && HasPadding(rows);
    if (!left[0].empty() && !left[1].empty()) {
      const int fewer = rows[0].size() <= rows[1].size() ? 0 : 1;
      const bool is_sure = !may_be_padding || 2 * left[fewer].size() > rows[fewer].size();
      return AddRows(is_sure ? Kind::kValue : Kind::kDoubt, rows[0][left[0][0]],
                     rows[1][left[1][0]]);
    }
    const int side = left[0].empty() ? 1 : 0;
    if (left[side].empty()) return;
    const Row& extra = rows[side][left[side][0]];
    const auto has_its_name = [&](const Row& row) {
      return row.output->site->name() == extra.output->site->name();
    };
    if (may_be_padding || std::ranges::none_of(rows[1 - side], has_its_name))
      return LeaveOut(side, extra);
    Finding& finding = Add(Kind::kKnown, {extra.output, extra.output},
                           StrCat("only ", kSideNames[side], " has some rows"));
    finding.places[1].set_kind(v1::Cause::KIND_OTHER_DATA);
    finding.places[1].set_file(rows[1].back().output->site->file());
    finding.places[1].set_line(rows[1].back().output->site->line());
    finding.places[1].set_summary(
        StrCat("B evaluates ", rows[1].size(), " rows, and A ", rows[0].size()));
  }

  // Sequences are padded to the longest of their batch, and `generate` goes on until all have
  // ended.
  static bool HasPadding(const Both<std::vector<Row>>& rows) {
    std::set<int64_t> lengths;
    for (const std::vector<Row>& side : rows) {
      for (const Row& row : side) {
        if (row.output->about.token() > 0) return true;
        if (row.output->about.shape_size() == 3) lengths.insert(row.output->about.shape(1));
      }
    }
    return lengths.size() > 1;
  }

  void LeaveOut(int side, const Row& row) {
    findings_.not_compared.insert(
        StrCat("rows of ", row.output->site->name(), " that only ", kSideNames[side], " has"));
  }

  // The calls of each side that overlap the larger of two outputs.
  Both<CallRange> CallsOf(const Both<const Output*>& pair) const {
    const auto samples = [&](int side) {
      return pair[side]->end_sample - pair[side]->first_sample;
    };
    const Output& larger = *pair[samples(0) > samples(1) ? 0 : 1];
    Both<CallRange> calls;
    for (const int side : {0, 1}) {
      calls[side] = {pair[side]->about.call(), pair[side]->about.call()};
      for (const Output& one : sides_[side].outputs) {
        if (is_alike_ || one.end_sample <= larger.first_sample ||
            one.first_sample >= larger.end_sample)
          continue;
        calls[side] = {std::min(calls[side].first, one.about.call()),
                       std::max(calls[side].last, one.about.call())};
      }
    }
    return calls;
  }

  Finding& Add(Kind kind, const Both<const Output*>& pair, const std::string& detail) {
    const Output& second = *pair[1];
    Finding finding = MakeFinding(kind, step_, v1::EVALUATION, second.site->name(), detail);
    finding.divergence.set_call(second.about.call() - sides_[1].outputs[0].about.call() + 1);
    finding.divergence.set_token(second.about.token());
    if (!second.site->file().empty())
      finding.divergence.set_called_at(StrCat(second.site->file(), ":", second.site->line()));
    finding.calls = CallsOf(pair);
    return found_.emplace(second.about.call(), std::move(finding))->second;
  }

  void AddRows(Kind kind, const Row& first, const Row& second) {
    Finding& finding =
        Add(kind, {first.output, second.output},
            kind == Kind::kDoubt ? "some of its rows differ, but they may be padding" : "");
    finding.error = Distance(first, second);
    finding.allowed = Allowed(first, second);
  }

  void CheckAccuracy() {
    const auto share = [](const Output& one) {
      return one.norm > 0 && !one.about.shape().empty() ? one.error / one.norm : 0;
    };
    const Both<const Output*> worst = {&*std::ranges::max_element(sides_[0].outputs, {}, share),
                                       &*std::ranges::max_element(sides_[1].outputs, {}, share)};
    for (const int side : {1, 0}) {
      const double most = band_.MostError(side, share(*worst[1 - side]), 1);
      if (share(*worst[side]) <= most || !found_.empty()) continue;
      Finding& finding = Add(Kind::kAccuracy, worst, "");
      finding.side = side;
      finding.error = share(*worst[side]);
      finding.allowed = most;
    }
  }

  const Both<Evaluation>& sides_;
  int64_t step_;
  const Band& band_;
  Findings& findings_;
  // Both sides have the same outputs in the same order, so that order counts.
  bool is_alike_ = false;
  // By the number of B's call.
  std::multimap<int64_t, Finding> found_;
};

// A byte for each token of each sequence.
std::vector<std::string> ReadSequences(const v1::Run& run, const AuditContext& context) {
  std::vector<std::string> sequences;
  std::list<ValueFile> files = OpenValueFiles(run, trace::kRowsSuffix, context);
  size_t first = 0;
  while (const std::optional<v1::ValueLine> line =
             files.size() == 1 ? files.front().Next() : std::nullopt) {
    if (line->token() == 1) first = sequences.size();
    sequences.resize(std::max(sequences.size(), first + line->sequences().size()));
    for (size_t i = 0; i < line->sequences().size(); ++i)
      sequences[first + i] += line->sequences()[i];
  }
  return sequences;
}

}  // namespace

void CompareRows(const Both<const v1::Run*>& runs, const AuditContext& context, const Band& band,
                 int64_t last_step, Findings& findings) {
  Both<std::list<ValueFile>> files = {OpenValueFiles(*runs[0], trace::kRowsSuffix, context),
                                      OpenValueFiles(*runs[1], trace::kRowsSuffix, context)};
  while (true) {
    int64_t step = INT64_MAX;
    for (const std::list<ValueFile>& side : files) {
      for (const ValueFile& file : side)
        step = std::min(step, file.next_step().value_or(INT64_MAX));
    }
    if (step > last_step || (findings.first && findings.first->divergence.step() < step)) return;
    const Both<Evaluation> sides = {ReadEvaluation(files[0], step), ReadEvaluation(files[1], step)};
    if (sides[0].outputs.empty() != sides[1].outputs.empty()) {
      findings.not_compared.insert(StrCat("evaluation after steps at which only ",
                                          kSideNames[sides[0].outputs.empty() ? 1 : 0],
                                          " evaluates"));
    }
    if (sides[0].outputs.empty() || sides[1].outputs.empty()) continue;
    RowComparison(sides, step, band, findings).Run();
  }
}

std::optional<TokenPlace> FirstOtherToken(const Both<const v1::Run*>& runs,
                                          const AuditContext& context) {
  const Both<std::vector<std::string>> sides = {ReadSequences(*runs[0], context),
                                                ReadSequences(*runs[1], context)};
  const auto [fewer, more] = std::minmax({sides[0].size(), sides[1].size()});
  std::optional<TokenPlace> found;
  for (size_t i = 0; i < more && (fewer == more || fewer == 1); ++i) {
    const std::string& first = sides[0][i % sides[0].size()];
    const std::string& second = sides[1][i % sides[1].size()];
    const auto [at, other] = std::ranges::mismatch(first, second);
    const int64_t token = at - first.begin() + 1;
    if (at != first.end() && other != second.end() && (!found || token < found->token))
      found = {static_cast<int64_t>(i) + 1, token};
  }
  return found;
}

}  // namespace twinrun::diff
