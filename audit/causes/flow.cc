#include "audit/causes/flow.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "audit/causes/event_trace.h"
#include "audit/causes/event_values.h"
#include "audit/causes/pairing.h"
#include "audit/causes/taint.h"

namespace twinrun {
namespace {

using v1::Cause;
using v1::JournalSite;
using v1::JournalValue;

constexpr size_t kCallersNamed = 3;

bool IsUnseeded(const JournalValue& value) {
  return value.kind() == JournalValue::KIND_UNSEEDED ||
         value.kind() == JournalValue::KIND_SEED_LOST;
}

// A statement that is under way.
struct Context {
  const JournalSite* site = nullptr;
  bool unordered = false;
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
    // Memory that has been written in part is no longer the likeliest reason for its contents.
    const auto undefined = [&](int i) {
      return origins_[i].kind == Cause::KIND_UNINITIALISED_MEMORY;
    };
    if (!std::ranges::all_of(sink_.traced, undefined)) std::erase_if(sink_.traced, undefined);
    std::erase_if(sink_.hinted, undefined);
    for (size_t i = 0; i < origins_.size(); ++i) {
      if (undefined(i) && !sink_.traced.contains(i) && !read_undefined_.contains(i)) {
        origins_[i].kind = Cause::KIND_UNSPECIFIED;
      }
      // Most allocations turn out to be no origin.
      if (origins_[i].kind == Cause::KIND_UNSPECIFIED) continue;
      origins_[i].trace = TraceAround(pairs, shown_at_[i] - pairs.data(), sites_);
    }
    return {.origins = std::move(origins_),
            .traced = {sink_.traced.begin(), sink_.traced.end()},
            .hinted = {sink_.hinted.begin(), sink_.hinted.end()}};
  }

 private:
  size_t depth() const { return pair_->either().depth(); }
  Context& context() { return lane_->stack[depth()]; }

  // `site` is the event's own, or that of a statement in the stack.
  std::vector<std::string> Callers(const JournalSite& site) const {
    if (!site.backward_node().empty()) return {};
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

  Taint NewOrigin(Cause::Kind kind, const JournalSite& site, const std::string& subject,
                  bool unordered = false) {
    const auto [found, is_new] = known_.try_emplace({kind, &site, subject}, origins_.size());
    if (is_new) {
      shown_at_.push_back(pair_);
      origins_.push_back({.kind = kind,
                          .site = site,
                          .subject = subject,
                          .event = pair_->either(),
                          .unordered = unordered,
                          .in_helper = !journal_.at(*pair_->lane).info.parent().empty(),
                          .rank = journal_.at(*pair_->lane).info.rank(),
                          .callers = Callers(site)});
    }
    return {.traced = {found->second}, .hinted = {}};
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
                          in_statement ? context().unordered : site_->unordered()));
    }
    table_.Set(value, taint);
    return taint;
  }

  Taint TraceInputs() {
    Taint taint;
    for (const ValuePair& value : Inputs(*pair_)) {
      if (value.differs()) {
        taint.Add(Trace(value));
      } else if (value.either().kind() == JournalValue::KIND_OPAQUE) {
        taint.Hint(table_.OfStorage(value));
      } else if (value.either().kind() == JournalValue::KIND_TENSOR) {
        const auto undefined = undefined_.find(value.either().storage());
        if (undefined != undefined_.end() && site_->kind() == JournalSite::KIND_OPERATOR &&
            !value.either().whole()) {
          read_undefined_.insert(undefined->second);
        }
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
    const Taint taint = NewOrigin(Cause::KIND_UNINITIALISED_MEMORY, *site_, "");
    table_.SetStorage(value, taint);
    if (value.either().storage() != 0) undefined_[value.either().storage()] = *taint.traced.begin();
  }

  void Statement() {
    Context started = {.site = site_, .unordered = site_->unordered(), .direct = TraceInputs()};
    for (const JournalValue& value : pair_->either().inputs()) {
      started.unordered = started.unordered || value.kind() == JournalValue::KIND_SET;
      if (IsDivergedFile(value)) sink_.Add(started.direct);
    }
    lane_->stack.resize(depth() + 1);
    lane_->stack.push_back(std::move(started));
    lane_->last_statement = depth() + 1;
  }

  void Result() {
    const Context& ended = lane_->stack[depth() + 1];
    for (const ValuePair& value : Outputs(*pair_)) {
      const JournalValue& seen = value.either();
      if (seen.kind() == JournalValue::KIND_OPAQUE) {
        table_.SetStorage(value, ended.direct);
        continue;
      }
      if (!value.differs()) {
        if (!undefined_.contains(seen.storage())) table_.SetEqual(value);
        continue;
      }
      const Taint* known = table_.OfValue(value);
      Taint taint = known != nullptr ? *known : ended.direct;
      if (known == nullptr && !seen.whole()) taint.Add(table_.OfStorage(value));
      if (!taint.explains()) taint.Add(ended.aside);
      if (!taint.explains()) {
        taint.Add(NewOrigin(Cause::KIND_VALUE, ended.site != nullptr ? *ended.site : *site_,
                            seen.name(), ended.unordered));
      }
      Write(value, taint);
      (site_->kind() == JournalSite::KIND_RETURN ? context().direct : context().aside).Add(taint);
    }
  }

  // Marks the origins that give the script its seed. A line that seeds again and again, or that
  // makes its value itself, has no one seed that the user could pass.
  void NoteSeed(const Taint& taint) {
    const std::string line = absl::StrCat(site_->file(), ":", site_->line());
    const bool is_first = seeded_.insert(site_).second;
    for (const int index : taint.traced) {
      Origin& origin = origins_[index];
      if (!is_first && origin.seeds_at == line) origin.seeds_at.clear();
      const bool is_here =
          origin.site.file() == site_->file() && origin.site.line() == site_->line();
      if (is_first && !is_here && origin.seeds_at.empty()) origin.seeds_at = line;
    }
  }

  // Handles an operator, a draw from a generator, or the seeding of one.
  void Operator() {
    Taint taint = TraceInputs();
    const JournalSite::Kind kind = site_->kind();
    for (const ValuePair& value : Outputs(*pair_)) {
      if (value.either().kind() == JournalValue::KIND_UNDEFINED) {
        Allocate(value);
        continue;
      }
      undefined_.erase(value.either().storage());
      if (!value.differs()) {
        table_.SetEqual(value);
        continue;
      }
      if (!taint.explains() && kind == JournalSite::KIND_SEED) NoteSeed(taint = Trace(value));
      if (!taint.explains() && kind == JournalSite::KIND_DRAW) {
        // The line drew more numbers in one run, or another thread drew too.
        taint = Surrounding(*lane_, depth(), *pair_->lane);
        if (!taint.explains())
          taint.Add(NewOrigin(Cause::KIND_VALUE, *site_, "the number of draws"));
      }
      if (!taint.explains()) {
        const bool compiled = kind == JournalSite::KIND_COMPILED;
        taint.Add(
            NewOrigin(compiled ? Cause::KIND_COMPILED_REGION : Cause::KIND_OPERATOR, *site_, ""));
        // A custom operator may be written in Python, and read values that are not its inputs.
        if (!compiled && !site_->name().starts_with("aten.")) taint.Add(context().direct);
      }
      Write(value, taint);
      context().direct.Add(taint);
    }
  }

  void Source() {
    for (const ValuePair& value : Outputs(*pair_)) {
      if (value.either().kind() == JournalValue::KIND_UNDEFINED) {
        Allocate(value);
        // NumPy's writes are not recorded, so a later read may be of memory that was written.
        undefined_.erase(value.either().storage());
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
        taint.Add(NewOrigin(Cause::KIND_VALUE, last.site != nullptr ? *last.site : *site_, "",
                            last.unordered));
      }
      lane_->control = std::move(taint);
    }
    for (const ValuePair& value : Outputs(*pair_)) {
      if (value.either().kind() != JournalValue::KIND_OPAQUE) Write(value, lane_->control);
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
  std::vector<Origin> origins_;
  std::vector<const EventPair*> shown_at_;
  std::map<std::tuple<Cause::Kind, const JournalSite*, std::string>, int> known_;
  TaintTable table_;
  // The origin of each storage that no operator has written, and those origins that were read.
  std::map<uint64_t, int> undefined_;
  std::set<int> read_undefined_;
  std::set<const JournalSite*> seeded_;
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
