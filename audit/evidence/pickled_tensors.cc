#include "audit/evidence/pickled_tensors.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace twinrun {
namespace {

constexpr int kDeepestPickle = 64;
constexpr size_t kMostValues = 5'000'000;
constexpr size_t kLongestPath = 1000;

struct Value {
  enum class Kind { kOther, kNumber, kText, kList, kDict, kCall };
  Kind kind = Kind::kOther;
  int64_t number = 0;
  // A string's text, the name of a class or a function, or the name of what a call calls.
  std::string_view text = {};
  // A list's items, or the alternating keys and values of a dict or an object.
  std::vector<Value*> items = {};
  const Value* arguments = nullptr;
};
using Kind = Value::Kind;

// Runs the opcodes of protocols 2 to 5, as far as they build data.
class Unpickler {
 public:
  explicit Unpickler(std::string_view code) : code_(code) {}

  // Returns null if the pickle is damaged, or has an opcode that no weights file needs.
  const Value* Run() {
    while (valid_ && values_.size() < kMostValues && stack_.size() < kMostValues) {
      const auto opcode = static_cast<unsigned char>(Number(1));
      if (opcode == '.') return valid_ ? Pop() : nullptr;
      if (!Constant(opcode) && !Container(opcode) && !Object(opcode) && !Memo(opcode)) break;
    }
    return nullptr;
  }

 private:
  std::string_view Take(uint64_t size) {
    valid_ = valid_ && size <= code_.size();
    const std::string_view bytes = code_.substr(0, size);
    code_.remove_prefix(bytes.size());
    return bytes;
  }

  uint64_t Number(uint64_t size) {
    uint64_t number = 0;
    const std::string_view bytes = Take(size);
    if (!bytes.empty()) std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof number));
    return number;
  }

  std::string_view Line() { return absl::StripSuffix(Take(code_.find('\n') + 1), "\n"); }

  bool Push(Value value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }

  Value* Top() {
    if (stack_.empty()) valid_ = !Push({});
    return stack_.back();
  }

  Value* Pop() {
    Value* top = Top();
    stack_.pop_back();
    return top;
  }

  std::vector<Value*> PopLast(size_t count) {
    valid_ = valid_ && count <= stack_.size();
    std::vector<Value*> last(stack_.end() - std::min(count, stack_.size()), stack_.end());
    stack_.resize(stack_.size() - last.size());
    return last;
  }

  std::vector<Value*> PopToMark() {
    if (marks_.empty()) return PopLast(stack_.size() + 1);
    const size_t mark = marks_.back();
    marks_.pop_back();
    return PopLast(stack_.size() - mark);
  }

  bool Extend(const std::vector<Value*>& items) {
    std::ranges::copy(items, std::back_inserter(Top()->items));
    return true;
  }

  bool Constant(unsigned char opcode) {
    const auto number = [&](uint64_t value) {
      return Push({Kind::kNumber, static_cast<int64_t>(value)});
    };
    const auto text = [&](std::string_view value) { return Push({Kind::kText, 0, value}); };
    switch (opcode) {
      case 'K':
        return number(Number(1));
      case 'M':
        return number(Number(2));
      case 'J':
        return number(static_cast<int32_t>(Number(4)));
      case 0x8a:
        return number(Number(Number(1)));
      case 0x8b:
        return number(Number(Number(4)));
      case 'G':
        return number(Number(8));
      case 'U':
      case 'C':
      case 0x8c:
        return text(Take(Number(1)));
      case 'T':
      case 'B':
      case 'X':
        return text(Take(Number(4)));
      case 0x8d:
      case 0x8e:
      case 0x96:
        return text(Take(Number(8)));
      case 'N':
      case 0x88:
      case 0x89:
        return Push({});
      case 'c':
        return !Line().empty() && text(Line());
      case 0x80:
        return !Take(1).empty();
      case 0x95:
        return !Take(8).empty();
      default:
        return false;
    }
  }

  bool Container(unsigned char opcode) {
    const auto list = [&](std::vector<Value*> items) {
      return Push({.kind = Kind::kList, .items = std::move(items)});
    };
    switch (opcode) {
      case '(':
        marks_.push_back(stack_.size());
        return marks_.size() < kMostValues;
      case ')':
      case ']':
      case 0x8f:
        return list({});
      case 0x85:
      case 0x86:
      case 0x87:
        return list(PopLast(opcode - 0x84));
      case 't':
      case 0x91:
        return list(PopToMark());
      case '}':
        return Push({Kind::kDict});
      case 'a':
        return Extend(PopLast(1));
      case 's':
        return Extend(PopLast(2));
      case 'e':
      case 'u':
      case 0x90:
        return Extend(PopToMark());
      case '0':
        return Pop() != nullptr;
      case '1':
        PopToMark();
        return true;
      default:
        return false;
    }
  }

  bool Object(unsigned char opcode) {
    // A persistent id stays on the stack, in place of the storage that it names.
    if (opcode == 'Q') return true;
    if (opcode == 'b') {
      Value* state = Pop();
      // A state_dict's attributes are not loaded.
      if (Top()->kind == Kind::kDict || Top()->text == "OrderedDict") return true;
      return Extend({&values_.emplace_back(Kind::kText), state});
    }
    if (opcode != 'R' && opcode != 0x81 && opcode != 0x92 && opcode != 0x93) return false;
    if (opcode == 0x92) Pop();
    const Value* second = Pop();
    const Value* first = Pop();
    return Push(opcode == 0x93
                    ? Value{Kind::kText, 0, second->text}
                    : Value{.kind = Kind::kCall, .text = first->text, .arguments = second});
  }

  bool Memo(unsigned char opcode) {
    if (opcode == 'q' || opcode == 'r' || opcode == 0x94) {
      const uint64_t index = opcode == 0x94 ? memo_.size() : Number(opcode == 'q' ? 1 : 4);
      memo_[index] = Top();
      return memo_.size() < kMostValues;
    }
    if (opcode != 'h' && opcode != 'j') return false;
    const auto known = memo_.find(Number(opcode == 'h' ? 1 : 4));
    if (known != memo_.end()) stack_.push_back(known->second);
    return known != memo_.end();
  }

  std::string_view code_;
  bool valid_ = true;
  std::deque<Value> values_;
  std::vector<Value*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Value*> memo_;
};

std::string DtypeOf(std::string_view storage) {
  static const std::map<std::string_view, std::string> dtypes = {{"Float", "float32"},
                                                                 {"Double", "float64"},
                                                                 {"Half", "float16"},
                                                                 {"BFloat16", "bfloat16"},
                                                                 {"Long", "int64"},
                                                                 {"Int", "int32"},
                                                                 {"Short", "int16"},
                                                                 {"Char", "int8"},
                                                                 {"Byte", "uint8"},
                                                                 {"Bool", "bool"},
                                                                 {"ComplexFloat", "complex64"},
                                                                 {"ComplexDouble", "complex128"}};
  const auto found = dtypes.find(absl::StripSuffix(storage, "Storage"));
  return found == dtypes.end() ? "" : found->second;
}

// Returns a tensor with no dtype if the call is not understood.
StoredTensor TensorOf(const Value& call) {
  const std::vector<Value*>& arguments = call.arguments->items;
  const bool has_dtype = call.text == "_rebuild_tensor_v3";
  if ((!has_dtype && call.text != "_rebuild_tensor_v2") || arguments.size() < (has_dtype ? 7 : 6) ||
      arguments[0]->items.size() < 3 || arguments[2]->items.size() > kDeepestPickle ||
      arguments[3]->items.size() > kDeepestPickle) {
    return {};
  }
  // A further argument asks for the conjugate or the negative.
  if (arguments.size() > (has_dtype ? 7 : 6) && !arguments.back()->items.empty()) return {};
  StoredTensor tensor = {std::string(arguments[0]->items[2]->text.substr(0, kLongestPath)),
                         has_dtype ? std::string(arguments[6]->text.substr(0, kLongestPath))
                                   : DtypeOf(arguments[0]->items[1]->text),
                         arguments[1]->number};
  std::ranges::transform(arguments[2]->items, std::back_inserter(tensor.shape), &Value::number);
  std::ranges::transform(arguments[3]->items, std::back_inserter(tensor.strides), &Value::number);
  return tensor;
}

class Collector {
 public:
  // Returns false if the pickle is too large or too deep, or two tensors have the same name.
  bool Add(const Value& value, const std::string& path) {
    if (++visits_ > kMostValues || path.size() > kLongestPath || ancestors_.size() > kDeepestPickle)
      return false;
    if (!ancestors_.insert(&value).second) return true;
    const bool whole = AddParts(value, path);
    ancestors_.erase(&value);
    return whole;
  }

  std::map<std::string, StoredTensor> tensors;

 private:
  bool AddParts(const Value& value, const std::string& path) {
    if (value.kind == Kind::kCall && value.text.starts_with("_rebuild_")) {
      const std::vector<Value*>& arguments = value.arguments->items;
      if (value.text.starts_with("_rebuild_parameter") && !arguments.empty())
        return Add(*arguments[0], path);
      return tensors.emplace(path, TensorOf(value)).second;
    }
    const size_t stride = value.kind == Kind::kList ? 1 : 2;
    for (size_t i = 0; i + stride <= value.items.size(); i += stride) {
      const Value& key = *value.items[i];
      const std::string name = stride == 1 ? absl::StrCat(i)
                               : key.kind == Kind::kNumber
                                   ? absl::StrCat(key.number)
                                   : std::string(key.text.substr(0, kLongestPath + 1));
      // These keys of a module that was pickled whole are no part of its tensors' names.
      const bool unnamed =
          name.empty() || name == "_modules" || name == "_parameters" || name == "_buffers";
      if (!Add(*value.items[i + stride - 1],
               unnamed ? path : absl::StrCat(path, path.empty() ? "" : ".", name)))
        return false;
    }
    return true;
  }

  std::set<const Value*> ancestors_;
  size_t visits_ = 0;
};

}  // namespace

absl::StatusOr<std::map<std::string, StoredTensor>> PickledTensors(std::string_view pickle) {
  Unpickler unpickler(pickle);
  const Value* root = unpickler.Run();
  Collector collector;
  if (root == nullptr || !collector.Add(*root, ""))
    return absl::InvalidArgumentError(
        "its pickle is damaged or too deeply nested, or has a name twice");
  return std::move(collector.tensors);
}

}  // namespace twinrun
