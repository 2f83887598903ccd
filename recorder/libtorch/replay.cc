#include "recorder/libtorch/replay.h"

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <sstream>

#include "recorder/libtorch/gpus.h"
#include "recorder/libtorch/journal.h"
#include "recorder/libtorch/session.h"

namespace twinrun::libtorch {
namespace {

using Value = Journal::Value;

struct Replay {
  const Profile profile;
  const int64_t first_step = Plan("/replay/first_step");
  const int64_t last_step = Plan("/replay/last_step");
  Journal journal = {};
  // This is the number of the step under way.
  std::atomic<int64_t> step = 1;
  std::atomic<bool> failed = false;

  bool IsTraced(int64_t number) const {
    return !failed &&
           (number <= 1 || (number >= first_step && (last_step == 0 || number <= last_step)));
  }
  template <typename Function>
  void Try(Function function) noexcept {
    try {
      function();
    } catch (const std::exception& error) {
      if (!failed.exchange(true)) Observe("REPLAY_FAULT", "", error.what());
    }
  }
};

// This is never destroyed, since operators may run as the process exits.
Replay* replay = nullptr;
// This counts the recorded operators and Untraced scopes that the thread is inside.
thread_local int depth = 0;
thread_local const char* backward_node = "";

// One call of an operator or of an autograd node.
struct Call : at::ObserverContext {
  Journal::Event event = {};
  std::vector<at::Tensor> written;
  std::vector<GeneratorState> generators;
  const char* outer_node = nullptr;
};

std::vector<Value> Describe(const Entries& entries) {
  std::vector<Value> values;
  const std::vector<Digest> digests = ValuesOf(entries);
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    Value& value = values.emplace_back(Value{Journal::ValueKind::kPlain, entry.slot.name, ""});
    for (size_t byte = 0; byte < 8; ++byte) {
      char digits[3];
      std::snprintf(digits, sizeof digits, "%02x", digests[i][byte]);
      value.digest += digits;
    }
    if (!entry.tensor.defined()) continue;
    value.kind = Journal::ValueKind::kTensor;
    std::ostringstream type;
    type << entry.slot.dtype << entry.tensor.sizes();
    value.type = type.str();
    value.storage = reinterpret_cast<uintptr_t>(entry.tensor.storage().data());
    value.whole = entry.tensor.storage().nbytes() == entry.tensor.nbytes();
  }
  return values;
}

template <typename Visit>
void ForEachLeaf(const c10::IValue& value, const Visit& visit) {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) ForEachLeaf(item, visit);
  } else if (value.isTensor() || value.isScalar() || value.isString()) {
    visit(value);
  }
}

void AddLeaves(Entries& entries, const std::string& name, const c10::IValue& value) {
  std::ostringstream plain;
  plain << std::hexfloat;
  ForEachLeaf(value, [&](const c10::IValue& leaf) {
    if (leaf.isTensor()) {
      AddTensor(entries, Component::kInput, 0, name, leaf.toTensor());
    } else if (leaf.isDouble()) {
      plain << leaf.toDouble() << ' ';
    } else {
      plain << leaf << ' ';
    }
  });
  if (plain.tellp() > 0) AddBytes(entries, Component::kInput, 0, name, plain.str());
}

bool IsOneOf(const std::string& word, std::initializer_list<const char*> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool IsWritten(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// Whether to skip the operator: a view, an allocation, or one that only runs other operators.
bool IsSeenThrough(const c10::FunctionSchema& schema) {
  const auto is_view = [](const c10::Argument& r) {
    return r.alias_info() != nullptr && !IsWritten(r);
  };
  return std::any_of(schema.returns().begin(), schema.returns().end(), is_view) ||
         schema.name().rfind("c10d", 0) == 0 ||
         IsOneOf(schema.name(),
                 {"aten::_backward", "aten::empty", "aten::empty_like", "aten::empty_strided",
                  "aten::new_empty", "aten::new_empty_strided", "aten::resize_", "aten::set_",
                  "aten::set_data", "aten::requires_grad_"});
}

// Whether the argument's contents are uninitialised memory, or do not affect the result.
bool IsUnread(const std::string& op, const c10::Argument& argument, size_t index) {
  const bool overwrites =
      IsOneOf(op, {"aten::copy_", "aten::fill_", "aten::zero_", "aten::uniform_", "aten::normal_",
                   "aten::bernoulli_", "aten::random_", "aten::exponential_"}) ||
      op.find("_like") != std::string::npos || op.rfind("aten::new_", 0) == 0;
  return (overwrites && index == 0) || argument.is_out() ||
         IsOneOf(argument.name(), {"workspace", "reserve", "reserveSpace", "log_alpha"});
}

void Begin(const at::RecordFunction& function, const c10::FunctionSchema& schema, Call& call) {
  std::string name = schema.name();
  name.replace(name.find("::"), 2, ".");
  name += "." + (schema.overload_name().empty() ? "default" : schema.overload_name());
  call.event = {Journal::SiteKind::kOperator, name, backward_node, replay->step};
  Entries inputs;
  for (size_t i = 0; i < std::min(function.inputs().size(), schema.arguments().size()); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    if (!IsUnread(schema.name(), argument, i))
      AddLeaves(inputs, argument.name(), function.inputs()[i]);
    // Batch norm updates these without declaring it.
    const bool is_statistic = IsOneOf(argument.name(), {"running_mean", "running_var"});
    if (!IsWritten(argument) && !(is_statistic && *backward_node == '\0')) continue;
    ForEachLeaf(function.inputs()[i], [&](const c10::IValue& leaf) {
      if (leaf.isTensor()) call.written.push_back(leaf.toTensor());
    });
  }
  call.event.inputs = Describe(inputs);
  for (Value& input : call.event.inputs) input.whole = false;
  call.generators = ReadGenerators();
}

void End(const at::RecordFunction& function, Call& call) {
  Entries outputs;
  for (const c10::IValue& result : function.outputs()) {
    const auto is_it = [&](const at::Tensor& t) {
      return result.isTensor() && t.is_same(result.toTensor());
    };
    if (std::none_of(call.written.begin(), call.written.end(), is_it))
      AddLeaves(outputs, "", result);
  }
  for (const at::Tensor& tensor : call.written)
    AddTensor(outputs, Component::kInput, 0, "", tensor);
  call.event.outputs = Describe(outputs);

  const std::vector<GeneratorState> now = ReadGenerators();
  for (size_t i = 0; i < std::min(now.size(), call.generators.size()); ++i) {
    if (now[i].state == call.generators[i].state) continue;
    Entries states;
    AddBytes(states, Component::kRng, 0, "torch", call.generators[i].state);
    AddBytes(states, Component::kRng, 0, "torch", now[i].state);
    std::vector<Value> values = Describe(states);
    for (Value& value : values) {
      value.kind = replay->profile.IsUnseeded(now[0]) ? Journal::ValueKind::kUnseeded
                                                      : Journal::ValueKind::kGenerator;
      value.storage = i + 1;
    }
    call.event.inputs.push_back(values[0]);
    call.event.outputs.push_back(values[1]);
  }
  replay->journal.Write(call.event);
}

std::unique_ptr<at::ObserverContext> OnStart(const at::RecordFunction& function) {
  if (depth > 0 || !replay->IsTraced(replay->step) || IsCapturing()) return nullptr;
  auto call = std::make_unique<Call>();
  if (function.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    call->outer_node = std::exchange(backward_node, function.name());
    return call;
  }
  const std::optional<c10::FunctionSchema> schema = function.operator_schema();
  if (!schema || IsSeenThrough(*schema)) return nullptr;
  ++depth;
  replay->Try([&] { Begin(function, *schema, *call); });
  return call;
}

void OnEnd(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context == nullptr) return;
  Call& call = *static_cast<Call*>(context);
  if (call.outer_node != nullptr) {
    backward_node = call.outer_node;
    return;
  }
  if (!replay->failed) replay->Try([&] { End(function, call); });
  --depth;
}

}  // namespace

void StartReplay(const Profile& profile) {
  if (!Plan("/replay")) return;
  replay = new Replay{profile};
  at::addThreadLocalCallback(
      at::RecordFunctionCallback(OnStart, OnEnd)
          .needsInputs(true)
          .needsOutputs(true)
          .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
}

void NoteRecord(trace::RecordKind kind, int64_t step, Entries entries) {
  if (replay == nullptr || replay->failed) return;
  const bool is_step = kind == trace::RecordKind::kStep;
  replay->Try([&] {
    if (!is_step || replay->IsTraced(step)) {
      // Scalars are digested too, so that the loss matches the output of the operator that made it.
      for (Entry& entry : entries) entry.slot.flags &= ~trace::kSlotScalar;
      const char* name = is_step ? "step" : kind == trace::RecordKind::kSave ? "save" : "closing";
      Journal::Event event = {Journal::SiteKind::kRecord, name, "", step, Describe(entries)};
      for (size_t i = 0; i < entries.size(); ++i) {
        event.inputs[i].component = static_cast<int>(entries[i].slot.component);
        event.inputs[i].whole = false;
      }
      replay->journal.Write(event);
    }
    if (is_step && step > 0 && replay->IsTraced(step) && !replay->IsTraced(step + 1)) {
      replay->journal.Write({Journal::SiteKind::kGap, "", "", step + 1});
    }
  });
  if (is_step) replay->step = step + 1;
}

Untraced::Untraced() { ++depth; }

Untraced::~Untraced() { --depth; }

}  // namespace twinrun::libtorch
