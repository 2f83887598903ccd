#include "audit/compare/evaluation.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "audit/compare/trace_scan.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

struct CallValue {
  bool is_output = false;
  std::string name;
  std::string type;
  Digest digest = {};
  bool is_number = false;

  bool operator==(const CallValue&) const = default;
  template <typename State>
  friend State AbslHashValue(State state, const CallValue& value) {
    return State::combine(std::move(state), value.name, value.type, value.digest);
  }
};

struct ModelCall {
  int64_t step = 0;
  // Its position among the calls since that step, from 1.
  int64_t number = 0;
  std::string label;
  // Its result may well have been thrown away.
  bool is_dry_run = false;
  std::vector<CallValue> values;
};

bool HasOutputs(const ModelCall& call) {
  return std::ranges::any_of(call.values, &CallValue::is_output);
}

// A batch may hold a timer, so with equal outputs it is enough that one input tensor is equal.
bool Repeats(const ModelCall& call, const ModelCall& before) {
  const auto is_same_input = [&](const CallValue& value) {
    return !value.is_output && !value.is_number && std::ranges::count(before.values, value) > 0;
  };
  return call.values == before.values ||
         (HasOutputs(call) && std::ranges::any_of(call.values, is_same_input) &&
          std::ranges::equal(call.values | std::views::filter(&CallValue::is_output),
                             before.values | std::views::filter(&CallValue::is_output)));
}

// Reads the model calls of one file. It skips a call that repeats the previous one, since a
// benchmark makes as many as it has time for.
class CallReader {
 public:
  CallReader(const std::string& path, int64_t offset, const EvaluationScope& scope)
      : reader_(path),
        offset_(offset),
        trains_(scope.of_trainers.contains(path)),
        must_end_(scope.whole && !scope.cut_short.contains(path)) {
    Next();
  }

  // Returns null after the last call.
  const ModelCall* call() const { return ended_ ? nullptr : &call_; }
  const trace::Reader& reader() const { return reader_; }
  // Whether the file is damaged or ends too soon. Ask only after the last call.
  bool fell_short() const {
    return reader_.state() == trace::Reader::State::kDamaged ||
           (must_end_ && reader_.state() != trace::Reader::State::kComplete);
  }
  // The number of calls read so far, repeats included.
  int64_t count() const { return count_; }

  void Next() {
    while (const trace::Record* record = reader_.Next()) {
      if (record->kind != trace::RecordKind::kSave) continue;
      ++count_;
      ModelCall next = {.step = record->step + offset_, .label = record->label, .values = {}};
      next.number = next.step == call_.step ? call_.number + 1 : 1;
      for (const trace::Entry& entry : record->entries) {
        const trace::Slot& slot = reader_.slot(entry);
        next.is_dry_run =
            (slot.flags & trace::kSlotOptional) != 0 ||
            (trains_ && record->step == 0 && (reader_.stream().flags & trace::kStreamPooled) == 0);
        next.values.push_back({slot.component == trace::Component::kOutput, slot.name,
                               DescribeType(slot), entry.value,
                               (slot.flags & trace::kSlotAuxiliary) != 0});
      }
      const bool repeats = next.number > 1 && Repeats(next, call_);
      call_ = std::move(next);
      if (!repeats) return;
    }
    ended_ = true;
  }

 private:
  trace::Reader reader_;
  int64_t offset_;
  bool trains_;
  bool must_end_;
  int64_t count_ = 0;
  ModelCall call_;
  bool ended_ = false;
};

// The label is the model, the calling line and the number of the token, with tabs between them.
v1::Divergence DescribeCall(const ModelCall& call, const trace::StreamInfo& stream,
                            const CallValue* value) {
  std::vector<std::string> parts = absl::StrSplit(ValidUtf8(call.label), '\t');
  parts.resize(3);
  v1::Divergence divergence;
  divergence.set_component(v1::EVALUATION);
  divergence.set_step(call.step);
  divergence.set_call(call.number);
  divergence.set_stream(ValidUtf8(stream.key));
  divergence.set_rank(stream.rank);
  divergence.set_called_at(parts[1]);
  divergence.set_name(value == nullptr ? StrCat("calls of ", parts[0])
                                       : StrCat(ValidUtf8(value->name), " of ", parts[0]));
  divergence.set_differing(1);
  // A call's input is the token that the call before it gave.
  if (int64_t token = 0; absl::SimpleAtoi(parts[2], &token))
    divergence.set_token(value != nullptr && !value->is_output ? token - 1 : token);
  return divergence;
}

class CallComparer {
 public:
  explicit CallComparer(const EvaluationScope& scope) : scope_(scope) {}

  // Compares the calls in the main threads of two corresponding processes.
  void InOrder(const std::string& first_path, const std::string& second_path) {
    // A process that only evaluates counts from step 0 even after a restart.
    const bool resumed = scope_.resumed_from && scope_.of_trainers.contains(second_path);
    const int64_t offset = resumed ? *scope_.resumed_from : 0;
    std::array readers = {CallReader(first_path, 0, scope_),
                          CallReader(second_path, offset, scope_)};
    std::optional<int64_t> last_step_in_both;
    while (readers[0].call() != nullptr || readers[1].call() != nullptr) {
      const std::array calls = {readers[0].call(), readers[1].call()};
      if (calls[0] != nullptr && calls[1] != nullptr && calls[0]->step == calls[1]->step) {
        last_step_in_both = calls[0]->step;
        if (!resumed || calls[0]->step > offset)
          CompareCalls(*calls[0], *calls[1], readers[0].reader().stream());
        for (CallReader& reader : readers) reader.Next();
        continue;
      }
      const int side =
          calls[0] == nullptr || (calls[1] != nullptr && calls[1]->step < calls[0]->step);
      OnlyInOneRun(*calls[side], readers[side].reader().stream(),
                   last_step_in_both == calls[side]->step);
      readers[side].Next();
    }
    result.calls += std::min(readers[0].count(), readers[1].count());
    for (const CallReader& reader : readers) result.fell_short |= reader.fell_short();
  }

  // Compares the calls of threads and pools, where timing decides which makes a call, and when.
  void InAnyOrder(const std::array<std::vector<std::string>, 2>& paths) {
    std::array<absl::flat_hash_set<size_t>, 2> seen;
    std::array<int64_t, 2> counts = {};
    const auto each_call = [&](int side, const auto& visit) {
      for (const std::string& path : paths[side]) {
        CallReader reader(path, 0, scope_);
        for (; reader.call() != nullptr; reader.Next())
          visit(*reader.call(), reader.reader().stream());
        result.fell_short |= reader.fell_short();
      }
    };
    for (const int side : {0, 1}) {
      each_call(side, [&](const ModelCall& call, const trace::StreamInfo&) {
        seen[side].insert(Identity(call));
        ++counts[side];
      });
    }
    result.calls += std::min(counts[0], counts[1]);
    if (seen[0] == seen[1]) return;
    for (const int side : {0, 1}) {
      each_call(side, [&](const ModelCall& call, const trace::StreamInfo& stream) {
        if (seen[1 - side].contains(Identity(call))) return;
        v1::Divergence divergence = DescribeCall(call, stream, nullptr);
        divergence.set_detail("the other run has no call with these inputs and outputs");
        Found(call, std::move(divergence));
      });
    }
  }

  EvaluationComparison result;

 private:
  // Hashes the output tensors, or the inputs if there is no output, since a batch may hold a timer.
  static size_t Identity(const ModelCall& call) {
    std::vector<CallValue> values = call.values;
    std::erase_if(values, [has_outputs = HasOutputs(call)](const CallValue& value) {
      return value.is_number || value.is_output != has_outputs;
    });
    return absl::HashOf(values);
  }

  void Found(const ModelCall& call, v1::Divergence divergence) {
    std::optional<v1::Divergence>& first = call.is_dry_run ? result.dry_run : result.divergence;
    if (!first ||
        std::pair(divergence.step(), divergence.call()) < std::pair(first->step(), first->call()))
      first = std::move(divergence);
  }

  void CompareCalls(const ModelCall& first, const ModelCall& second,
                    const trace::StreamInfo& stream) {
    if (first.values == second.values) return;
    // The first input tensor that differs, and the first output tensor.
    std::array<const CallValue*, 2> tensors = {};
    const CallValue* number = nullptr;
    bool an_input_matches = false;
    for (const auto& [own, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
      for (const CallValue& value : own->values) {
        if (std::ranges::count(other->values, value) > 0) {
          an_input_matches = an_input_matches || (!value.is_output && !value.is_number);
        } else if (!value.is_number && tensors[value.is_output] == nullptr) {
          tensors[value.is_output] = &value;
        } else if (value.is_number && value.is_output && number == nullptr) {
          number = &value;
        }
      }
    }
    // A difference in only part of the batch does not count if it changes no output.
    const bool inputs_count = tensors[1] != nullptr || !an_input_matches || !HasOutputs(first);
    if (tensors[0] != nullptr && inputs_count)
      return Found(first, DescribeCall(first, stream, tensors[0]));
    if (tensors[1] != nullptr) return Found(first, DescribeCall(first, stream, tensors[1]));
    if (number == nullptr) return;
    const v1::Divergence divergence = DescribeCall(first, stream, number);
    if (first.is_dry_run) return Found(first, divergence);
    result.doubts.try_emplace(StrCat("evaluation ", divergence.name()), divergence);
  }

  void OnlyInOneRun(const ModelCall& call, const trace::StreamInfo& stream, bool other_evaluated) {
    const bool is_judged = scope_.resumed_from
                               ? other_evaluated && call.step > *scope_.resumed_from && scope_.whole
                               : scope_.whole;
    if (!is_judged) return;
    v1::Divergence divergence = DescribeCall(call, stream, nullptr);
    divergence.set_detail(other_evaluated ? "one run makes more of them"
                                          : "only one run evaluates after this step");
    if (other_evaluated || call.is_dry_run) return Found(call, std::move(divergence));
    result.doubts.try_emplace("the steps of evaluation", std::move(divergence));
  }

  const EvaluationScope& scope_;
};

}  // namespace

EvaluationComparison CompareEvaluation(const std::array<std::vector<std::string>, 2>& paths,
                                       const EvaluationScope& scope) {
  CallComparer comparer(scope);
  std::map<std::string, std::array<std::vector<std::string>, 2>> by_key;
  std::array<std::vector<std::string>, 2> unordered;
  for (const int side : {0, 1}) {
    for (const std::string& path : paths[side]) {
      trace::Reader reader(path);
      const trace::StreamInfo* stream = reader.Stream();
      const bool pooled = stream == nullptr || (stream->flags & trace::kStreamPooled) != 0;
      (pooled ? unordered : by_key[stream->key])[side].push_back(path);
    }
  }
  for (const auto& [key, both] : by_key) {
    if (both[0].size() == 1 && both[1].size() == 1) {
      comparer.InOrder(both[0][0], both[1][0]);
      continue;
    }
    for (const int side : {0, 1})
      std::ranges::copy(both[side], std::back_inserter(unordered[side]));
  }
  // It is not known which of the unordered calls a stopped or restarted run should have made.
  if (scope.whole && !scope.resumed_from) comparer.InAnyOrder(unordered);
  return std::move(comparer.result);
}

}  // namespace twinrun
