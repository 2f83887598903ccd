#include "audit/kinds/diff/places.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "audit/verdict/source_lines.h"

namespace twinrun::diff {
namespace {

using absl::StrCat;
using v1::Cause;
using v1::MeasuredValue;

// A file and a line in it.
using Line = std::pair<std::string, int>;

// The text of the files in which the two sides ran operators.
class Sources {
 public:
  Sources(const Both<OperatorGraph>& graphs, const v1::Job& job, const AuditContext& context) {
    for (int side = 0; side < 2 && context.snapshot; ++side) {
      const v1::Snapshot snapshot =
          context.snapshot(SnapshotOfSide(job.source(), side)).value_or(v1::Snapshot());
      for (const v1::ValueSite* site : graphs[side].Sites()) {
        for (const std::string& name : {site->file(), site->made_in()}) {
          if (name.empty() || files_[side].contains(name)) continue;
          std::vector<std::string>& lines = files_[side][name] = absl::StrSplit(
              ReadSourceFile(job.source(), snapshot, context, name).value_or(""), '\n');
          for (std::string& line : lines) absl::StripAsciiWhitespace(&line);
          texts_[side].insert(lines.begin(), lines.end());
        }
      }
    }
  }

  // Whether the other side has no line with this text.
  bool IsOwn(int side, const Line& line) const {
    const auto file = files_[side].find(line.first);
    return file != files_[side].end() && line.second > 0 &&
           line.second <= std::ssize(file->second) && !texts_[1 - side].empty() &&
           !texts_[1 - side].contains(file->second[line.second - 1]);
  }

 private:
  Both<std::map<std::string, std::vector<std::string>>> files_;
  Both<std::set<std::string>> texts_;
};

// The line of that side's own which is nearest to the given number, among those that ran.
std::optional<Line> NearestOwnLine(const Sources& sources, const OperatorGraph& graph, int side,
                                   int number) {
  std::optional<Line> nearest;
  for (const v1::ValueSite* site : graph.Sites()) {
    const Line line = {site->file(), site->line()};
    if (sources.IsOwn(side, line) &&
        (!nearest || std::abs(line.second - number) < std::abs(nearest->second - number)))
      nearest = line;
  }
  return nearest;
}

std::optional<Line> OwnLineOf(const Sources& sources, const Node& node, int side) {
  std::vector<Line> lines = {{node.site->file(), node.site->line()}};
  for (const v1::ValueSite* view : node.views) lines.emplace_back(view->file(), view->line());
  lines.emplace_back(node.site->made_in(), node.site->made_at());
  const auto own =
      std::ranges::find_if(lines, [&](const Line& line) { return sources.IsOwn(side, line); });
  return own == lines.end() ? std::nullopt : std::optional(*own);
}

std::string Call(const Node* node) {
  if (node == nullptr || node->site->name().empty()) return "";
  return node->site->name() + (node->arguments.empty() ? "" : StrCat("(", node->arguments, ")"));
}

bool IsData(const Node& node) {
  const std::string& name = node.site->name();
  const auto is_named = [&](std::string_view word) { return absl::StrContains(name, word); };
  const bool only_picks =
      !node.is_operator() ||
      std::ranges::any_of(std::array{".index", ".stack", ".cat", ".lift_fresh"}, is_named);
  return only_picks && !node.follows_from_weights;
}

void Word(const Origin& origin, const Finding& finding, const Cause& other, Cause& cause) {
  const auto [first, second] = origin.nodes;
  const std::string theirs = other.file().empty() ? "A" : "A's " + FileAndLineOf(other);
  const auto set = [&](Cause::Kind kind, const std::string& summary, const std::string& fix) {
    cause.set_kind(kind);
    cause.set_summary(summary);
    cause.set_fix(fix);
  };
  const auto draws = [](const Node* node) { return node != nullptr && node->site->draws(); };
  if (finding.kind == Finding::Kind::kAccuracy) {
    const std::string call = Call(origin.nodes[finding.side]);
    set(Cause::KIND_OTHER_ACCURACY,
        StrCat("the formula is the same, but ", kSideNames[finding.side], "'s ",
               call.empty() ? "arithmetic" : call,
               std::isfinite(finding.error) ? " is far less accurate than its type allows"
                                            : " overflows"),
        "Compute it in a wider type or in a stabler form. If neither is the reason, the kernel is "
        "at fault.");
  } else if (second != nullptr && second->role == MeasuredValue::ROLE_START) {
    set(Cause::KIND_OTHER_WEIGHTS, "B starts from other weights than A",
        "Seed both alike and make their modules in the same order, or load one side's starting "
        "weights into the other.");
  } else if (draws(second) || draws(first)) {
    set(Cause::KIND_OTHER_DRAWS,
        draws(second) ? StrCat("B makes other random draws than A, in ", Call(second))
                      : StrCat("A makes random draws that B does not, in ", Call(first)),
        "Switch dropout and other noise off on both sides, or have both draw the same shapes in "
        "the same order from one seed.");
  } else if (second != nullptr && IsData(*second)) {
    set(Cause::KIND_OTHER_DATA, "B has other data than A here",
        "Give both sides the same samples in the same order.");
  } else {
    const bool is_alike = Call(first) == Call(second);
    set(Cause::KIND_OTHER_COMPUTATION,
        Call(second).empty()
            ? StrCat("B lacks what A computes", first == nullptr ? "" : " with ", Call(first))
        : is_alike
            ? StrCat(Call(second),
                     " gives other values than A's, since its inputs are arranged or batched in "
                     "another way")
            : StrCat("B computes ", Call(second),
                     first == nullptr ? ", which A does not" : " where A computes " + Call(first)),
        StrCat("If the two are meant to agree, make this give what ", theirs, " gives."));
  }
}

}  // namespace

v1::Cause PlaceOf(const Node& node) {
  Cause place;
  SetFileAndLine(node.site->file(), node.site->line(), place);
  place.set_op(node.site->name());
  place.set_module(node.site->module());
  place.set_backward_node(node.site->backward_node());
  place.add_output_types(node.type);
  return place;
}

Both<v1::Cause> PlacesOf(const Origin& origin, const Finding& finding,
                         const Both<OperatorGraph>& graphs, const v1::Job& job,
                         const AuditContext& context) {
  const Sources sources(graphs, job, context);
  Both<Cause> places;
  for (const int side : {0, 1}) {
    const Node* node = origin.nodes[side];
    const Node* near = node != nullptr ? node : origin.nodes[1 - side];
    if (node != nullptr) places[side] = PlaceOf(*node);
    std::optional<Line> own = node == nullptr ? std::nullopt : OwnLineOf(sources, *node, side);
    // What a gradient lacks, as after a `detach`, shows far from its line.
    if (!own && near != nullptr && (node == nullptr || !node->site->backward_node().empty()))
      own = NearestOwnLine(sources, graphs[side], side, near->site->line());
    if (!own && node == nullptr && near != nullptr && side == 1 &&
        std::ranges::any_of(graphs[1].Sites(), [&](const v1::ValueSite* site) {
          return site->file() == near->site->file();
        }))
      own = Line(near->site->file(), near->site->line());
    if (!own || *own == Line(places[side].file(), places[side].line())) continue;
    if (node != nullptr && !node->site->file().empty())
      places[side].add_also_at(FileAndLineOf(places[side]));
    SetFileAndLine(own->first, own->second, places[side]);
  }
  Word(origin, finding, places[0], places[1]);
  return places;
}

}  // namespace twinrun::diff
