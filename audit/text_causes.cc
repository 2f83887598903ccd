#include "audit/text_causes.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr int kTypesShown = 6;

std::string Types(const google::protobuf::RepeatedPtrField<std::string>& types) {
  const int shown = std::min(types.size(), kTypesShown);
  return StrCat(absl::StrJoin(types.begin(), types.begin() + shown, ", "),
                types.size() > shown ? StrCat(" and ", types.size() - shown, " more") : "");
}

std::string OperatorLine(const v1::Cause& cause) {
  std::vector<std::string> parts;
  if (!cause.module().empty()) parts.push_back(StrCat("in ", cause.module()));
  if (!cause.backward_node().empty()) parts.push_back(StrCat("run by ", cause.backward_node()));
  if (!cause.output_types().empty()) {
    parts.push_back(StrCat("(", Types(cause.input_types()), ") to ", Types(cause.output_types())));
  }
  return absl::StrJoin(parts, ", ");
}

std::string RerunLine(const v1::Rerun& rerun) {
  if (rerun.calls() == 0) return "";
  const std::string start = StrCat(rerun.calls(), " calls on the same inputs gave ");
  if (rerun.distinct_results() == 1)
    return start + "one result, so the size of its differences is not known";
  return StrCat(start, rerun.distinct_results(), " results, apart in up to ",
                rerun.differing_elements(), " of ", Counted(rerun.elements(), "element"),
                " and by up to ", Counted(rerun.max_ulps(), "ULP"));
}

}  // namespace

std::string CauseLine(const v1::Cause& cause) {
  return cause.file().empty() ? cause.summary()
                              : StrCat(cause.file(), ":", cause.line(), "  ", cause.summary());
}

void AddCauses(const v1::Report& report, TextPage& page) {
  int number = 0;
  for (const v1::Cause& cause : report.causes()) {
    if (cause.kind() == v1::Cause::KIND_LOST_STATE) continue;
    std::string label = cause.confirmed() ? "cause" : "suspect";
    if (report.causes_size() > 1) StrAppend(&label, " ", ++number);
    page.Row(label, StrCat(CauseLine(cause), report.coverage().ranks() > 1
                                                 ? StrCat(" (seen on rank ", cause.rank(), ")")
                                                 : ""));
    if (!cause.op().empty() || !cause.output_types().empty())
      page.Row("  operator", OperatorLine(cause));
    page.Row("  run again", RerunLine(cause.rerun()));
    page.Row("  fix", cause.fix());
    page.Row(cause.confirmed() ? "  confirmed" : "  unconfirmed", cause.evidence());
    if (cause.rerun().reproducer_run().empty()) continue;
    page.Row("  reproducer", StrCat("twinrun show ", report.job(),
                                    " --reproducer > reproducer.py  (it holds training data)"));
  }
  for (const std::string& note : report.explanation().notes()) page.Row("note", note);
}

}  // namespace twinrun
