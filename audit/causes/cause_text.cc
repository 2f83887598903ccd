#include "audit/causes/cause_text.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace twinrun {
namespace {

using absl::StrCat;
using v1::Cause;
using v1::Pin;

struct Words {
  std::string summary;
  std::string fix;
};

std::string Generator(const std::string& name) {
  if (name == "random") return "Python's global generator";
  if (name == "numpy.random") return "NumPy's global generator";
  if (name == "torch") return "torch's global generator";
  return name == "generator" ? "a torch.Generator" : StrCat("the generator ", name);
}

std::string Seeding(const std::string& name) {
  return name == "torch" ? "torch.manual_seed(0)" : StrCat(name, ".seed(0)");
}

Words OperatorWords(const Origin& origin, const Pin* pin) {
  const v1::JournalSite& site = origin.site;
  const std::string pass = site.backward_node().empty() ? "" : ", in this line's backward pass,";
  Words words = {.summary = StrCat(site.name(), pass, " gives different outputs for equal inputs"),
                 .fix = "call torch.use_deterministic_algorithms(True) at the top"};
  if (origin.kind == Cause::KIND_COMPILED_REGION) {
    words.summary +=
        ". Its kernels are fused, so twinrun cannot say which. Run once without torch.compile to "
        "look for the operator";
  }
  if (pin == nullptr) {
    words.fix = "replace it, since deterministic algorithms do not cover it";
  } else if (pin->kind() == Pin::KIND_ONE_THREAD) {
    words.fix =
        "deterministic algorithms do not cover it, so replace it, or call torch.set_num_threads(1)";
  } else if (site.backward_node().starts_with("IndexBackward")) {
    words.fix += ", or look the rows up with torch.nn.functional.embedding";
  }
  return words;
}

std::string SeedAdvice(const Origin& origin) {
  return origin.in_helper ? ". In a loader's worker, derive it from torch.initial_seed()" : "";
}

std::string EntropyFix(const std::string& call) {
  if (absl::StrContains(call, "uuid")) return "use a counter, or a name made from the data";
  if (absl::EndsWith(call, ".seed()") && !absl::StrContains(call, "random.")) {
    return "give it a fixed seed; for torch, call manual_seed(0) instead";
  }
  if (absl::StrContains(call, "urandom") || absl::StrContains(call, "secrets") ||
      absl::StrContains(call, "SystemRandom")) {
    return "use a fixed seed instead";
  }
  return "pass it a seed, or a generator that has one";
}

std::string CompletionFix(const std::string& call) {
  if (absl::StrContains(call, "as_completed"))
    return "loop over the futures themselves, or use map()";
  if (absl::StrContains(call, "imap_unordered")) return "use imap() instead";
  return "remove in_order=False";
}

Words WordsFor(const Origin& origin, const Pin* pin) {
  const std::string& call = origin.site.name();
  const std::string& subject = origin.subject;
  const std::string value = subject.empty() ? "the path that the script takes" : subject;
  switch (origin.kind) {
    case Cause::KIND_OPERATOR:
    case Cause::KIND_COMPILED_REGION:
      return OperatorWords(origin, pin);
    case Cause::KIND_UNSEEDED_GENERATOR:
      return {StrCat("draws from ", Generator(subject), ", which is never seeded"),
              StrCat("call ", Seeding(subject), " at the top")};
    case Cause::KIND_SEEDED_LATE:
      return {StrCat("draws from ", Generator(subject), " before ", origin.seeding.file(), ":",
                     origin.seeding.line(), " seeds it"),
              "move the seeding above this line"};
    case Cause::KIND_DROPOUT_IN_EVALUATION:
      return {"dropout is still on in evaluation, so each call drops other values",
              "pass training=self.training to F.dropout, which eval() does not switch off; give "
              "attention a dropout_p of 0 there; and call model.eval() before evaluating"};
    case Cause::KIND_SAMPLING:
      return {"generate samples each token, so the text is another in each run",
              "decode greedily: pass do_sample=False, or take the argmax. If samples are wanted, "
              "draw them from a generator whose state is fixed just before the call"};
    case Cause::KIND_SEED_LOST_AT_FORK:
      return {
          "draws from Python's global generator in a forked process, where Python has seeded it "
          "afresh from the system's entropy",
          "call random.seed() with a fixed number inside each child, or pass each a random.Random"};
    case Cause::KIND_ENTROPY:
      return {StrCat(call, " takes its randomness from the system, not from a seed"),
              EntropyFix(call) + SeedAdvice(origin)};
    case Cause::KIND_CLOCK:
      return {StrCat(call, " reads the clock, and the results depend on the reading"),
              "compute it from the step number instead, or use a fixed number if it is a seed" +
                  SeedAdvice(origin)};
    case Cause::KIND_PROCESS_ID:
      return {StrCat(call, " differs in every run, and the results depend on it"),
              "use a fixed number plus the rank or the task's number" + SeedAdvice(origin)};
    case Cause::KIND_HASH_ORDER:
      return {
          StrCat(value, " depends on the hashes of strings, which differ in every process"),
          "put sorted() round the set, use zlib.crc32 in place of hash(), or set PYTHONHASHSEED=0"};
    case Cause::KIND_ADDRESS_ORDER:
      return {
          StrCat(value,
                 " depends on the memory addresses of objects, as the order of a set of them does"),
          "keep the objects in a list or a dict, and never order them by id()"};
    case Cause::KIND_FILE_ORDER:
      return {"lists a folder, and gets other names or another order",
              "put sorted() round it, and give the files fixed names"};
    case Cause::KIND_COMPLETION_ORDER:
      return {StrCat(call, " hands results over in the order that their workers finish"),
              CompletionFix(call)};
    case Cause::KIND_SHARED_GENERATOR:
      return {StrCat("several threads draw from ", Generator(subject),
                     ", in whatever order they are scheduled"),
              "give each task a generator of its own, seeded from the task's number"};
    case Cause::KIND_CONCURRENCY:
      return {StrCat(call, " starts work side by side, and its timing changes the results"),
              "store each result under its task's number, and let no task use what another has "
              "changed, a generator included"};
    case Cause::KIND_UNINITIALISED_MEMORY:
      return {"allocates memory that is read before it is written",
              "initialise it, or allocate it with zeros()"};
    case Cause::KIND_OUTSIDE_CHANGE:
      return {StrCat(subject == "a value" ? "a tensor" : subject,
                     " that this line reads has changed with no operator writing it"),
              "look for what shares its memory: a NumPy array, another thread or process, or an "
              "extension. Give that a copy"};
    default:
      return {subject.empty()
                  ? "the runs take different paths here, although what this line reads is equal"
                  : StrCat("the runs first differ here, in ", subject,
                           ", with no earlier difference behind it"),
              "check what this line takes from outside the script: a file, a service, a library's "
              "own generator"};
  }
}

}  // namespace

Cause DescribeCause(const Origin& origin, const Pin* pin) {
  const Words words = WordsFor(origin, pin);
  Cause cause;
  cause.set_kind(origin.kind);
  cause.set_summary(origin.also_at.empty() ? words.summary
                                           : StrCat(words.summary, " (also at ",
                                                    absl::StrJoin(origin.also_at, ", "), ")"));
  cause.set_fix(words.fix);
  cause.set_file(origin.site.file());
  cause.set_line(origin.site.line());
  cause.set_rank(origin.rank);
  cause.set_module(origin.site.module());
  cause.mutable_callers()->Assign(origin.callers.begin(), origin.callers.end());
  cause.mutable_trace()->Assign(origin.trace.begin(), origin.trace.end());
  if (origin.kind != Cause::KIND_OPERATOR && origin.kind != Cause::KIND_COMPILED_REGION)
    return cause;
  if (origin.kind == Cause::KIND_OPERATOR) cause.set_op(origin.site.name());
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

void RewordForLibTorch(const Origin& origin, Cause& cause) {
  const std::string& op = origin.site.name();
  if (origin.kind == Cause::KIND_UNSEEDED_GENERATOR) {
    cause.set_summary(StrCat(op, " ", cause.summary()));
  } else if (origin.kind == Cause::KIND_VALUE || origin.kind == Cause::KIND_OUTSIDE_CHANGE) {
    cause.set_summary(
        origin.site.kind() == v1::JournalSite::KIND_OPERATOR
            ? StrCat(op,
                     " is the first operator that gets a differing value, which no operator made")
            : "a recorded tensor differs, and no operator made it so");
    cause.set_fix(
        "look for what the program computes itself, or writes through data_ptr(): from "
        "std::random_device, the clock, an unordered container or another thread");
    if (origin.site.kind() == v1::JournalSite::KIND_OPERATOR) cause.set_op(op);
  }
  absl::StrReplaceAll({{"this line's backward", "the backward"}}, cause.mutable_summary());
  absl::StrReplaceAll({{"torch.use_deterministic_algorithms(True)",
                        "at::globalContext().setDeterministicAlgorithms(true, false)"},
                       {"torch.set_num_threads", "at::set_num_threads"},
                       {"torch.manual_seed", "torch::manual_seed"},
                       {"torch.nn.functional.embedding", "torch::embedding"}},
                      cause.mutable_fix());
}

std::string DescribePin(const Pin& pin) {
  switch (pin.kind()) {
    case Pin::KIND_GENERATOR:
      return StrCat(Generator(pin.generator()), " seeded");
    case Pin::KIND_ENTROPY:
      return StrCat("the call at line ", pin.line(), " seeded");
    case Pin::KIND_CLOCK:
      return "a clock that gives both runs the same times";
    case Pin::KIND_PROCESS_ID:
      return "a fixed process id";
    case Pin::KIND_HASH_SEED:
      return "a fixed hash seed";
    case Pin::KIND_ADDRESSES:
      return "hashes that do not depend on addresses";
    case Pin::KIND_FILE_ORDER:
      return "files listed in order";
    case Pin::KIND_COMPLETION_ORDER:
      return "results handed over in order";
    case Pin::KIND_ONE_AT_A_TIME:
      return StrCat("one worker at a time", pin.line() > 0 ? StrCat(" at line ", pin.line()) : "");
    case Pin::KIND_ZERO_FILL:
      return StrCat("the memory from line ", pin.line(), " zeroed");
    case Pin::KIND_DURATIONS:
      return "equal durations";
    case Pin::KIND_DETERMINISTIC_ALGORITHMS:
      return "deterministic algorithms";
    default:
      return "operators on one thread";
  }
}

}  // namespace twinrun
