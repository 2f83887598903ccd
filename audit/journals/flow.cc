#include "audit/journals/flow.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "audit/journals/collectives.h"
#include "audit/journals/event_values.h"
#include "audit/journals/kernel_blame.h"
#include "audit/journals/origins.h"
#include "audit/journals/pairing.h"
#include "audit/journals/taint.h"

namespace twinrun {
namespace {

using v1::Cause;
using v1::JournalSite;
using v1::JournalValue;

constexpr size_t kCallersNamed = 3;

// A statement that is under way.
struct Context {
  const JournalSite* site = nullptr;
  bool unordered = false;
  // The sets that it reads, and the library of an object that it reads.
  std::set<std::string> sets = {};
  std::string library = {};
  // The objects of libraries that differed as it began.
  std::set<std::string> differing = {};
  // The origins of what it has read, and of what its operators and calls have returned.
  Taint direct = {};
  // The origins of what the functions that it called have assigned.
  Taint aside = {};
};

struct LaneState {
  // The first entry stands for the code outside all statements.
  std::vector<Context> stack = {{}};
  // The index in `stack` of the statement that started last.
  size_t last_statement = 0;
  // Why the runs last took different paths.
  Taint control;
  KernelBlame kernels;
  bool in_gap = false;
  bool trains = false;
  bool done = false;
};

// Takes the paired events in order, and collects in `sink_` the origins that reach the divergence.
class Follower {
 public:
  Follower(const Journal& first, const SiteTable& sites, const v1::Divergence* divergence)
      : journal_(first), sites_(sites), divergence_(divergence) {}

  void Take(const EventPair& pair) {
    pair_ = &pair;
    site_ = &sites_[pair.either().site()];
    lane_ = &lanes_[*pair.lane];
    if (lane_->done) return;
    const size_t depth = pair.either().depth();
    if (lane_->stack.size() < depth + 2) lane_->stack.resize(depth + 2);
    if (pair.events[0] == nullptr || pair.events[1] == nullptr) return Unmatched();
    lane_->in_gap = false;
    switch (site_->kind()) {
      case JournalSite::KIND_STATEMENT:
        return Statement();
      case JournalSite::KIND_RESULT:
      case JournalSite::KIND_RETURN:
        return Result();
      case JournalSite::KIND_SOURCE:
        return Source();
      case JournalSite::KIND_RECORD:
        return Record();
      case JournalSite::KIND_GAP:
        return table_.ForgetEqual();
      case JournalSite::KIND_KERNEL:
        return lane_->kernels.Take(pair);
      case JournalSite::KIND_COLLECTIVE:
        return Collective();
      case JournalSite::KIND_RERUN:
        return;
      default:
        return Operator();
    }
  }

  // `pairs` must be the vector whose elements were passed to Take.
  Flow Finish(const std::vector<EventPair>& pairs) && {
    for (const auto& [key, lane] : lanes_) {
      if (!lane.trains) sink_.Hint(lane.stack[0].direct);
    }
    for (const int index : collectives_.Resolve(sink_))
      origins_[index].kind = Cause::KIND_UNSPECIFIED;
    std::vector<Origin> origins = std::move(origins_).Finish(pairs, sites_, sink_);
    return {.origins = std::move(origins),
            .traced = {sink_.traced.begin(), sink_.traced.end()},
            .hinted = {sink_.hinted.begin(), sink_.hinted.end()}};
  }

 private:
  size_t depth() const { return pair_->either().depth(); }
  Context& context() { return lane_->stack[depth()]; }

  // `site` is the event's own, or that of a statement in the stack.
  std::vector<std::string> Callers(const JournalSite& site) const {
    if (!site.backward_node().empty() || site.kind() == JournalSite::KIND_KERNEL) return {};
    const std::vector<Context>& stack = lane_->stack;
    size_t own = depth() + 1;
    if (&site != site_) {
      own = std::ranges::find(stack, &site, &Context::site) - stack.begin();
    } else if (site.kind() != JournalSite::KIND_STATEMENT &&
               site.kind() != JournalSite::KIND_RESULT && site.kind() != JournalSite::KIND_RETURN) {
      own = depth();
    }
    std::vector<std::string> callers;
    for (size_t i = own; i-- > 0 && callers.size() < kCallersNamed;) {
      if (const JournalSite* caller = stack[i].site)
        callers.push_back(absl::StrCat(caller->file(), ":", caller->line()));
    }
    return callers;
  }

  // `statement` is the one under way, if it may be to blame.
  Taint NewOrigin(Cause::Kind kind, const JournalSite& site, const std::string& subject,
                  const Context& statement = {}) {
    const auto [index, is_new] = origins_.Find(kind, site, subject, *pair_);
    if (is_new) {
      Origin& origin = origins_[index];
      origin.unordered = statement.unordered;
      origin.sets = statement.sets;
      origin.library = statement.library;
      origin.in_helper = !journal_.at(*pair_->lane).info.parent().empty();
      origin.rank = journal_.at(*pair_->lane).info.rank();
      origin.callers = Callers(site);
    }
    return {.traced = {index}, .hinted = {}};
  }

  // Returns the origins that reached the enclosing statements. If those explain nothing, it adds
  // the parent lane's as hints.
  Taint Surrounding(const LaneState& lane, size_t from, const std::string& key) const {
    Taint taint;
    for (size_t i = from + 1; i-- > 0 && !taint.explains();) taint.Add(lane.stack[i].direct);
    const auto parent = lanes_.find(journal_.at(key).info.parent());
    if (parent != lanes_.end() && !taint.explains() && parent->first.size() < key.size()) {
      taint.Hint(Surrounding(parent->second, parent->second.stack.size() - 1, parent->first));
    }
    return taint;
  }

  // Returns the origins of an input that differs, making a new origin if none explains it.
  Taint Trace(const ValuePair& value) {
    const JournalValue& seen = value.either();
    if (IsUnseeded(seen)) {
      const bool lost = seen.kind() == JournalValue::KIND_SEED_LOST;
      return NewOrigin(lost ? Cause::KIND_SEED_LOST_AT_FORK : Cause::KIND_UNSEEDED_GENERATOR,
                       *site_, seen.name());
    }
    if (const Taint* known = table_.OfValue(value)) return *known;
    Taint taint = seen.whole() ? Taint() : table_.OfStorage(value);
    if (!taint.explains()) taint.Add(Surrounding(*lane_, depth(), *pair_->lane));
    if (!taint.explains()) {
      const bool outside =
          seen.kind() == JournalValue::KIND_TENSOR && !seen.whole() && table_.WasEqual(value);
      // An operator's argument means less to the user than the statement that it runs for.
      const bool in_statement =
          site_->kind() != JournalSite::KIND_STATEMENT && context().site != nullptr;
      taint.Add(NewOrigin(outside ? Cause::KIND_OUTSIDE_CHANGE : Cause::KIND_VALUE,
                          in_statement ? *context().site : *site_,
                          site_->kind() == JournalSite::KIND_STATEMENT ? seen.name() : "a value",
                          in_statement ? context() : Context{.unordered = site_->unordered()}));
    }
    table_.Set(value, taint);
    return taint;
  }

  Taint TraceInputs() {
    Taint taint;
    for (const ValuePair& value : Inputs(*pair_)) {
      if (IsObject(value)) {
        const Taint* known = value.differs() ? table_.OfValue(value) : nullptr;
        taint.Hint(known != nullptr ? *known : table_.OfStorage(value));
      } else if (value.differs()) {
        taint.Add(Trace(value));
      } else if (value.either().kind() == JournalValue::KIND_TENSOR) {
        if (site_->kind() == JournalSite::KIND_OPERATOR && !value.either().whole())
          origins_.NoteRead(value.either().storage());
        table_.SetEqual(value);
      }
    }
    return taint;
  }

  void Write(const ValuePair& value, const Taint& taint) {
    if (IsUnseeded(value.either())) return;
    table_.Set(value, taint);
    table_.SetStorage(value, taint);
  }

  void Allocate(const ValuePair& value) {
    const Taint taint = NewOrigin(KindAt(*site_, Cause::KIND_UNINITIALISED_MEMORY), *site_, "");
    table_.SetStorage(value, taint);
    if (value.either().storage() != 0)
      origins_.NoteAllocation(value.either().storage(), *taint.traced.begin());
  }

  void Statement() {
    Context started = {.site = site_, .unordered = site_->unordered(), .direct = TraceInputs()};
    for (const ValuePair& value : Inputs(*pair_)) {
      const JournalValue& seen = value.either();
      if (seen.kind() == JournalValue::KIND_SET) started.sets.insert(seen.name());
      if (seen.kind() == JournalValue::KIND_LIBRARY) started.library = seen.type();
      if (IsObject(value) && value.differs()) started.differing.insert(seen.name());
      if (IsDivergedFile(seen)) sink_.Add(started.direct);
    }
    started.unordered = started.unordered || !started.sets.empty();
    lane_->stack.resize(depth() + 1);
    lane_->stack.push_back(std::move(started));
    lane_->last_statement = depth() + 1;
  }

  // A library's object that comes to differ is only a hint, since its order may mean nothing.
  void ObjectResult(const ValuePair& value, const Context& ended) {
    const JournalValue& seen = value.either();
    const Taint* known = value.differs() ? table_.OfValue(value) : nullptr;
    Taint taint = ended.direct;
    if (known != nullptr) taint.Add(*known);
    const bool both_were_read = std::ranges::none_of(value.sides, [](const JournalValue* side) {
      return side == nullptr || side->digest().empty();
    });
    if (both_were_read && value.differs() && known == nullptr && !taint.explains() &&
        ended.site != nullptr && !ended.differing.contains(seen.name())) {
      taint.Hint(NewOrigin(Cause::KIND_LIBRARY, *ended.site, seen.name(),
                           {.unordered = ended.unordered, .library = seen.type()}));
    }
    table_.Set(value, taint);
    table_.SetStorage(value, taint);
  }

  void Result() {
    const Context& ended = lane_->stack[depth() + 1];
    for (const ValuePair& value : Outputs(*pair_)) {
      const JournalValue& seen = value.either();
      if (IsObject(value)) {
        ObjectResult(value, ended);
        continue;
      }
      if (!value.differs()) {
        if (!origins_.IsUnwritten(seen.storage())) table_.SetEqual(value);
        continue;
      }
      const Taint* known = table_.OfValue(value);
      Taint taint = known != nullptr ? *known : ended.direct;
      if (known == nullptr && !seen.whole()) taint.Add(table_.OfStorage(value));
      if (!taint.explains()) taint.Add(ended.aside);
      if (!taint.explains()) {
        const bool of_library = !ended.library.empty() && ended.differing.empty();
        taint.Add(NewOrigin(of_library ? Cause::KIND_LIBRARY : Cause::KIND_VALUE,
                            ended.site != nullptr ? *ended.site : *site_, seen.name(), ended));
      }
      Write(value, taint);
      (site_->kind() == JournalSite::KIND_RETURN ? context().direct : context().aside).Add(taint);
    }
  }

  Taint CompiledOrigin(const EventPair* kernel) {
    if (kernel == nullptr) return NewOrigin(Cause::KIND_COMPILED_REGION, *site_, "");
    const EventPair* graph = std::exchange(pair_, kernel);
    Taint taint = NewOrigin(Cause::KIND_COMPILED_REGION, sites_[kernel->either().site()], "");
    pair_ = graph;
    return taint;
  }

  // Handles an operator, a draw from a generator, or the seeding of one.
  void Operator() {
    Taint taint = TraceInputs();
    const JournalSite::Kind kind = site_->kind();
    const EventPair* kernel = std::exchange(lane_->kernels, {}).kernel();
    for (const ValuePair& value : Outputs(*pair_)) {
      if (value.either().kind() == JournalValue::KIND_UNDEFINED) {
        Allocate(value);
        continue;
      }
      origins_.NoteWrite(value.either().storage());
      if (!value.differs()) {
        table_.SetEqual(value);
        continue;
      }
      if (!taint.explains() && kind == JournalSite::KIND_SEED)
        origins_.NoteSeed(*site_, taint = Trace(value));
      if (!taint.explains() && kind == JournalSite::KIND_DRAW) {
        // The line drew more numbers in one run, or another thread drew too.
        taint = Surrounding(*lane_, depth(), *pair_->lane);
        if (!taint.explains())
          taint.Add(NewOrigin(Cause::KIND_VALUE, *site_, "the number of draws"));
      }
      if (!taint.explains()) {
        const bool compiled = kind == JournalSite::KIND_COMPILED;
        taint.Add(compiled ? CompiledOrigin(kernel)
                           : NewOrigin(KindAt(*site_, Cause::KIND_OPERATOR), *site_, ""));
        // A custom operator may be written in Python, and read values that are not its inputs.
        if (!compiled && !site_->name().starts_with("aten.")) taint.Add(context().direct);
      }
      Write(value, taint);
      context().direct.Add(taint);
    }
  }

  void Collective() {
    const std::string& name = pair_->either().collective();
    const Taint inputs = TraceInputs();
    const Taint taint = NewOrigin(KindAt(*site_, Cause::KIND_COLLECTIVE), *site_, name);
    collectives_.Take(name, *taint.traced.begin(), inputs);
    for (const ValuePair& value : Outputs(*pair_)) {
      origins_.NoteWrite(value.either().storage());
      table_.SetStorage(value, taint);
    }
  }

  void Source() {
    for (const ValuePair& value : Outputs(*pair_)) {
      if (value.either().kind() == JournalValue::KIND_UNDEFINED) {
        Allocate(value);
        // NumPy's writes are not recorded, so a later read may be of memory that was written.
        origins_.NoteWrite(value.either().storage());
      } else if (value.differs()) {
        const Taint taint = NewOrigin(site_->source(), *site_, "");
        table_.Set(value, taint);
        // Libraries also ask for entropy that they then throw away.
        const bool doubtful = site_->indirect() && site_->source() == Cause::KIND_ENTROPY;
        doubtful ? context().direct.Hint(taint) : context().direct.Add(taint);
      }
    }
  }

  // Whether the value is an open handle of the file in which the runs differ.
  bool IsDivergedFile(const JournalValue& value) const {
    if (divergence_ == nullptr || divergence_->file().empty()) return false;
    const std::string& path = divergence_->file();
    return value.type() == "file " + path.substr(path.rfind('/') + 1);
  }

  void EvaluationRecord() {
    const int64_t step = pair_->either().step();
    // The steps of a script that does not train are its calls.
    if (step < divergence_->step() && divergence_->step() != divergence_->call()) return;
    // Outputs come first: the inputs may hold a timer, and any that matters changes an output.
    for (const int component : {v1::OUTPUT, v1::INPUT}) {
      for (const ValuePair& value : Inputs(*pair_)) {
        if (value.either().component() != component || !value.differs()) continue;
        sink_.Add(Trace(value));
        lane_->done = true;
      }
      if (lane_->done) return;
    }
  }

  void Record() {
    if (site_->name() == "write") {
      if (std::ranges::any_of(pair_->either().inputs(),
                              [&](auto& one) { return IsDivergedFile(one); }))
        sink_.Add(Surrounding(*lane_, depth(), *pair_->lane));
      return;
    }
    lane_->trains = true;
    if (divergence_ == nullptr) return;
    const v1::Component component = divergence_->component();
    if (component == v1::EVALUATION) {
      if (site_->name() == "evaluation") EvaluationRecord();
      return;
    }
    const bool is_diverged_record =
        component == v1::OUTPUT ? site_->name() == "save"
        : divergence_->after_last_step()
            ? site_->name() == "closing"
            : site_->name() == "step" &&
                  pair_->either().step() <= std::max<int64_t>(divergence_->step(), 1) &&
                  pair_->either().step() >= divergence_->step();
    if (!is_diverged_record) return;
    for (const ValuePair& value : Inputs(*pair_)) {
      const int seen = value.either().component();
      const bool counts =
          seen == component || (component == v1::RNG && (seen == v1::INPUT || seen == v1::LOSS));
      if (!counts || !value.differs()) continue;
      const bool in_both = value.sides[0] != nullptr && value.sides[1] != nullptr;
      sink_.Add(in_both || !lane_->control.explains() ? Trace(value) : lane_->control);
      lane_->done = true;
    }
  }

  // Blames an event that only one run has on the statement at which the runs' paths parted.
  void Unmatched() {
    if (site_->kind() == JournalSite::KIND_RERUN) return;
    if (!std::exchange(lane_->in_gap, true)) {
      const Context& last = lane_->stack[std::min(lane_->last_statement, lane_->stack.size() - 1)];
      Taint taint = last.direct;
      if (!taint.explains()) {
        taint.Hint(lane_->control);
        taint.Add(
            NewOrigin(Cause::KIND_VALUE, last.site != nullptr ? *last.site : *site_, "", last));
      }
      lane_->control = std::move(taint);
    }
    for (const ValuePair& value : Outputs(*pair_)) {
      if (!IsObject(value)) Write(value, lane_->control);
    }
    if (site_->kind() == JournalSite::KIND_RECORD && divergence_ != nullptr &&
        divergence_->component() == v1::STEP_COUNT) {
      sink_.Add(lane_->control);
      lane_->done = lane_->trains = true;
    }
  }

  const Journal& journal_;
  const SiteTable& sites_;
  const v1::Divergence* divergence_;
  // These describe the event that Take is handling.
  const EventPair* pair_ = nullptr;
  const JournalSite* site_ = nullptr;
  LaneState* lane_ = nullptr;

  std::map<std::string, LaneState> lanes_;
  Origins origins_;
  Collectives collectives_;
  TaintTable table_;
  Taint sink_;
};

}  // namespace

Flow FollowDifferences(const Journal& first, const Journal& second, const SiteTable& sites,
                       const v1::Divergence* divergence) {
  Follower follower(first, sites, divergence);
  const std::vector<EventPair> pairs = PairEvents(first, second);
  for (const EventPair& pair : pairs) follower.Take(pair);
  return std::move(follower).Finish(pairs);
}

}  // namespace twinrun
