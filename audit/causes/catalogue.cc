#include "audit/causes/catalogue.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "audit/causes/wording.h"
#include "audit/verdict/source_lines.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Cause;
using v1::Pin;

struct CatalogueEntry {
  // The pins that can remove the cause, the least intrusive first.
  std::vector<Pin::Kind> pins = {};
  // The pins cover only the line that is blamed, so a match proves that very line.
  bool pinned_by_line = false;
  bool hidden_by_profile = false;
  // A script may use it on purpose, to pick a seed when it is given none.
  bool can_pick_seed = false;
  Words words = {};
  // Changes the words where they depend on the case. `pin` may be null.
  void (*adapt)(const Origin& origin, const Pin* pin, Framework framework, Words& words) = nullptr;
};

const CatalogueEntry& EntryOf(Cause::Kind kind) {
  static const auto& entries = *new std::map<Cause::Kind, CatalogueEntry>{
      {Cause::KIND_OPERATOR,
       {.pins = {Pin::KIND_DETERMINISTIC_ALGORITHMS, Pin::KIND_ONE_THREAD},
        .adapt = AdaptOperator}},
      {Cause::KIND_COMPILED_REGION,
       {.pins = {Pin::KIND_DETERMINISTIC_ALGORITHMS, Pin::KIND_ONE_THREAD},
        .words = {", in a part whose kernels twinrun cannot see. Run once without "
                  "torch.compile to look for the operator",
                  ""},
        .adapt = AdaptOperator}},
      {Cause::KIND_AUTOTUNING,
       {.pins = {Pin::KIND_NO_AUTOTUNING},
        .words = {"switches cudnn.benchmark on, so each run picks its convolutions' algorithms by "
                  "timing them",
                  "set cudnn.benchmark to False, or remove the line"}}},
      {Cause::KIND_KERNEL,
       {.pins = {Pin::KIND_SAME_VALUE},
        .pinned_by_line = true,
        .words = {"the kernel {call} gives different outputs for equal inputs",
                  "torch's switch does not reach it. In place of atomic adds of floats, have each "
                  "program write its own part, and sum those afterwards"}}},
      {Cause::KIND_UNSEEN_WRITER,
       {.words =
            {"allocates memory that an extension or a kernel then fills, and not alike in each run",
             "switch on that code's own deterministic mode, or replace it with torch's "
             "operators"}}},
      {Cause::KIND_COLLECTIVE,
       {.pins = {Pin::KIND_FIXED_COLLECTIVES},
        .words = {"the collective {call} gives different outputs, although all ranks gave it equal "
                  "inputs",
                  "fix its order of sums. For NCCL, set NCCL_ALGO=Ring, NCCL_PROTO=Simple and "
                  "NCCL_NVLS_ENABLE=0"},
        .adapt = AdaptCollective}},
      {Cause::KIND_UNAWAITED_COLLECTIVE,
       {.pins = {Pin::KIND_WAIT},
        .pinned_by_line = true,
        .words = {"the collective {call} runs in the background, and its tensors are used before "
                  "it has finished",
                  "call wait() on what it returns, before reading or changing them"}}},
      {Cause::KIND_UNSEEDED_GENERATOR,
       {.pins = {Pin::KIND_GENERATOR},
        .can_pick_seed = true,
        .words = {"draws from {generator}, which is never seeded",
                  "call {value}.seed(0) at the top"},
        .adapt = AdaptUnseeded}},
      {Cause::KIND_SEEDED_LATE,
       {.pins = {Pin::KIND_GENERATOR},
        .can_pick_seed = true,
        .words = {"draws from {generator} before {seeding} seeds it",
                  "move the seeding above this line"}}},
      {Cause::KIND_SEED_LOST_AT_FORK,
       {.pins = {Pin::KIND_GENERATOR},
        .words = {"draws from Python's global generator in a forked process, where Python has "
                  "seeded it afresh from the system's entropy",
                  "call random.seed() with a fixed number inside each child, or pass each a "
                  "random.Random"}}},
      {Cause::KIND_DROPOUT_IN_EVALUATION,
       {.hidden_by_profile = true,
        .words =
            {"dropout is still on in evaluation, so each call drops other values",
             "pass training=self.training to F.dropout, which eval() does not switch off; give "
             "attention a dropout_p of 0 there; and call model.eval() before evaluating"}}},
      {Cause::KIND_SAMPLING,
       {.hidden_by_profile = true,
        .words =
            {"generate samples each token, so the text is another in each run",
             "decode greedily: pass do_sample=False, or take the argmax. If samples are wanted, "
             "draw them from a generator whose state is fixed just before the call"}}},
      {Cause::KIND_ENTROPY,
       {.pins = {Pin::KIND_ENTROPY},
        .pinned_by_line = true,
        .can_pick_seed = true,
        .words = {"{call} takes its randomness from the system, not from a seed",
                  "pass it a seed, or a generator that has one{in_worker}"},
        .adapt = AdaptEntropy}},
      {Cause::KIND_CLOCK,
       {.pins = {Pin::KIND_CLOCK},
        .can_pick_seed = true,
        .words = {"{call} reads the clock, and the results depend on the reading",
                  "compute it from the step number instead, or use a fixed number if it is a "
                  "seed{in_worker}"}}},
      {Cause::KIND_PROCESS_ID,
       {.pins = {Pin::KIND_PROCESS_ID},
        .pinned_by_line = true,
        .can_pick_seed = true,
        .words = {"{call} differs in every run, and the results depend on it",
                  "use a fixed number plus the rank or the task's number{in_worker}"}}},
      {Cause::KIND_HASH_ORDER,
       {.pins = {Pin::KIND_HASH_SEED},
        .words = {"{value} depends on the hashes of strings, which differ in every process",
                  "put sorted() round the set, use zlib.crc32 in place of hash(), or set "
                  "PYTHONHASHSEED=0"}}},
      {Cause::KIND_ADDRESS_ORDER,
       {.pins = {Pin::KIND_ADDRESSES},
        .words = {"{value} depends on the memory addresses of objects, as the order of a set of "
                  "them does",
                  "keep the objects in a list or a dict, and never order them by id()"}}},
      {Cause::KIND_FILE_ORDER,
       {.pins = {Pin::KIND_FILE_ORDER},
        .pinned_by_line = true,
        .words = {"lists a folder, and gets other names or another order",
                  "put sorted() round it, and give the files fixed names"}}},
      {Cause::KIND_COMPLETION_ORDER,
       {.pins = {Pin::KIND_COMPLETION_ORDER},
        .pinned_by_line = true,
        .words = {"{call} hands results over in the order that their workers finish",
                  "remove in_order=False"},
        .adapt = AdaptCompletion}},
      {Cause::KIND_SHARED_GENERATOR,
       {.pins = {Pin::KIND_ONE_AT_A_TIME},
        .words = {"several threads draw from {generator}, in whatever order they are scheduled",
                  "give each task a generator of its own, seeded from the task's number"}}},
      {Cause::KIND_CONCURRENCY,
       {.pins = {Pin::KIND_ONE_AT_A_TIME},
        .pinned_by_line = true,
        .words = {"{call} starts work side by side, and its timing changes the results",
                  "store each result under its task's number, and let no task use what another has "
                  "changed, a generator included"}}},
      {Cause::KIND_PARALLEL_DATA,
       {.pins = {Pin::KIND_PARALLEL_DATA},
        .pinned_by_line = true,
        .words = {"this transformation works on several elements at once, so timing decides their "
                  "random draws or their order",
                  "call tf.config.experimental.enable_op_determinism() at the top. To keep it "
                  "parallel, draw with tf.random.stateless_* from a seed that comes with each "
                  "element, and leave deterministic=False out"}}},
      {Cause::KIND_SHARED_BUFFER,
       {.pins = {Pin::KIND_OWN_COPY},
        .pinned_by_line = true,
        .words = {"{call} hands JAX a NumPy array that the script fills again while JAX may still "
                  "be reading it",
                  "hand it a copy, or wait for the step with block_until_ready() before filling "
                  "the array again"}}},
      {Cause::KIND_UNINITIALISED_MEMORY,
       {.pins = {Pin::KIND_ZERO_FILL},
        .pinned_by_line = true,
        .hidden_by_profile = true,
        .words = {"allocates memory that is read before it is written",
                  "initialise it, or allocate it with zeros()"}}},
      {Cause::KIND_LIBRARY,
       {.pins = {Pin::KIND_SAME_VALUE},
        .pinned_by_line = true,
        .words =
            {"`{value}` differs after this call of {library}, although all that went into it was "
             "equal. The library has an order or a generator of its own, which no seed of Python's "
             "reaches",
             "pass the call its own seed or its option to keep the order, or sort what it gives. "
             "If "
             "it has none, compute the value once, save it, and load it in each run"}}},
      {Cause::KIND_OUTSIDE_CHANGE,
       {.pins = {Pin::KIND_SAME_VALUE},
        .pinned_by_line = true,
        .words =
            {"{value} that this line reads has changed with no operator writing it",
             "look for what shares its memory: a NumPy array, another thread or process, or an "
             "extension. Give that a copy"},
        .adapt = AdaptUnexplained}},
      {Cause::KIND_VALUE,
       {.pins = {Pin::KIND_SAME_VALUE},
        .pinned_by_line = true,
        .words = {"the runs first differ here, in {value}, with no earlier difference behind it",
                  "check what this line takes from outside the script: a file, a service, a "
                  "library's own generator"},
        .adapt = AdaptUnexplained}},
  };
  return entries.at(entries.contains(kind) ? kind : Cause::KIND_VALUE);
}

std::string Generator(const std::string& name) {
  if (name == "random") return "Python's global generator";
  if (name == "numpy.random") return "NumPy's global generator";
  if (name == "torch") return "torch's global generator";
  if (name == "tensorflow") return "TensorFlow's global generator";
  return name == "generator" ? "a torch.Generator" : StrCat("the generator ", name);
}

std::string Filled(const std::string& text, const Origin& origin) {
  return absl::StrReplaceAll(
      text,
      {{"{call}", origin.site.name()},
       {"{value}", origin.subject.empty() ? "the path that the script takes" : origin.subject},
       {"{generator}", Generator(origin.subject)},
       {"{library}", origin.library},
       {"{seeding}", StrCat(origin.seeding.file(), ":", origin.seeding.line())},
       {"{in_worker}",
        origin.in_helper ? ". In a loader's worker, derive it from torch.initial_seed()" : ""}});
}

}  // namespace

std::string DescribePin(const Pin& pin) {
  const std::map<Pin::Kind, std::string> texts = {
      {Pin::KIND_GENERATOR, StrCat(Generator(pin.generator()), " seeded")},
      {Pin::KIND_ENTROPY, StrCat("the call at line ", pin.line(), " seeded")},
      {Pin::KIND_CLOCK, "a clock that gives both runs the same times"},
      {Pin::KIND_PROCESS_ID, "a fixed process id"},
      {Pin::KIND_HASH_SEED, "a fixed hash seed"},
      {Pin::KIND_ADDRESSES, "hashes that do not depend on addresses"},
      {Pin::KIND_FILE_ORDER, "files listed in order"},
      {Pin::KIND_COMPLETION_ORDER, "results handed over in order"},
      {Pin::KIND_ONE_AT_A_TIME,
       StrCat("one worker at a time", pin.line() > 0 ? StrCat(" at line ", pin.line()) : "")},
      {Pin::KIND_ZERO_FILL, StrCat("the memory from line ", pin.line(), " zeroed")},
      {Pin::KIND_SAME_VALUE, StrCat(pin.value().empty() ? "the values" : pin.value(), " at line ",
                                    pin.line(), " copied from one run to the other")},
      {Pin::KIND_PARALLEL_DATA, StrCat("one element at a time at line ", pin.line())},
      {Pin::KIND_OWN_COPY, StrCat("the array copied at line ", pin.line())},
      {Pin::KIND_NO_AUTOTUNING, "cudnn.benchmark held off"},
      {Pin::KIND_FIXED_COLLECTIVES, "one algorithm for NCCL"},
      {Pin::KIND_WAIT, StrCat("a wait for the collective at line ", pin.line())},
      {Pin::KIND_DURATIONS, "equal durations"},
      {Pin::KIND_DETERMINISTIC_ALGORITHMS, "deterministic algorithms"},
      {Pin::KIND_ONE_THREAD, "operators on one thread"}};
  return texts.contains(pin.kind()) ? texts.at(pin.kind()) : "";
}

std::string DescribePins(const std::vector<Pin>& pins, const std::string& separator) {
  return absl::StrJoin(pins, separator,
                       [](std::string* out, const Pin& pin) { *out += DescribePin(pin); });
}

std::vector<Pin> PinsFor(const Origin& origin) {
  const CatalogueEntry& entry = EntryOf(origin.kind);
  std::vector<Pin> pins;
  for (const Pin::Kind kind : entry.pins) {
    Pin& pin = pins.emplace_back();
    pin.set_kind(kind);
    if (kind == Pin::KIND_GENERATOR) pin.set_generator(origin.subject);
    // These subjects are no expressions of the script.
    const bool is_unnamed = origin.subject == "a value" || origin.subject == "the number of draws";
    if (kind == Pin::KIND_SAME_VALUE && !is_unnamed) pin.set_value(origin.subject);
    // The probe knows a launch by these words.
    if (origin.kind == Cause::KIND_KERNEL) pin.set_value("what the kernel writes");
    if (!entry.pinned_by_line) continue;
    pin.set_file(origin.site.file());
    pin.set_line(origin.site.line());
  }
  return pins;
}

bool IsHiddenByProfile(const Cause& cause) { return EntryOf(cause.kind()).hidden_by_profile; }

Cause DescribeCause(const Origin& origin, const Pin* pin, Framework framework) {
  const bool is_cpp = framework == Framework::kLibTorch;
  const CatalogueEntry& entry = EntryOf(origin.kind);
  Words words = entry.words;
  if (entry.adapt != nullptr) entry.adapt(origin, pin, framework, words);
  if (entry.can_pick_seed && !origin.seeds_at.empty() && !origin.in_helper) {
    words = {
        StrCat(words.summary, ", so the script picks its own seed for ", origin.seeds_at),
        "pass the script a seed, as with --seed if it has that option, or put a fixed number here"};
  }
  Cause cause;
  cause.set_kind(origin.kind);
  cause.set_summary(Filled(words.summary, origin));
  if (!origin.also_at.empty())
    absl::StrAppend(cause.mutable_summary(), " (also at ", absl::StrJoin(origin.also_at, ", "),
                    ")");
  cause.set_fix(Filled(words.fix, origin));
  SetFileAndLine(origin.site.file(), origin.site.line(), cause);
  cause.set_subject(origin.subject);
  cause.set_call(origin.sets.empty() ? origin.site.name() : absl::StrJoin(origin.sets, ", "));
  cause.mutable_also_at()->Assign(origin.also_at.begin(), origin.also_at.end());
  cause.mutable_also_at()->MergeFrom(origin.site.also_at());
  cause.set_seeded_at(origin.seeds_at.empty() && origin.seeding.line() > 0
                          ? StrCat(origin.seeding.file(), ":", origin.seeding.line())
                          : origin.seeds_at);
  cause.set_in_helper(origin.in_helper);
  if (pin != nullptr) *cause.mutable_pin() = *pin;
  cause.set_rank(origin.rank);
  cause.set_module(origin.site.module());
  cause.mutable_callers()->Assign(origin.callers.begin(), origin.callers.end());
  cause.mutable_trace()->Assign(origin.trace.begin(), origin.trace.end());
  const bool only_shows_there = is_cpp && entry.adapt == AdaptUnexplained &&
                                origin.site.kind() == v1::JournalSite::KIND_OPERATOR;
  const bool is_collective = origin.site.kind() == v1::JournalSite::KIND_COLLECTIVE;
  if (is_collective) cause.clear_subject();
  if (origin.kind == Cause::KIND_KERNEL && origin.event.has_rerun())
    *cause.mutable_rerun() = origin.event.rerun();
  if (origin.kind == Cause::KIND_OPERATOR || origin.kind == Cause::KIND_KERNEL || is_collective ||
      origin.site.kind() == v1::JournalSite::KIND_KERNEL || only_shows_there)
    cause.set_op(origin.site.name());
  if (entry.adapt != AdaptOperator || !IsTorch(framework)) return cause;
  cause.set_backward_node(origin.site.backward_node());
  for (const v1::JournalValue& value : origin.event.inputs()) {
    if (!value.type().empty()) cause.add_input_types(value.type());
  }
  for (const v1::JournalValue& value : origin.event.outputs()) {
    if (!value.type().empty()) cause.add_output_types(value.type());
  }
  if (origin.event.has_rerun()) *cause.mutable_rerun() = origin.event.rerun();
  return cause;
}

}  // namespace twinrun
