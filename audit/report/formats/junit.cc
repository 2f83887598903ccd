#include "audit/report/formats/junit.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "audit/report/formats/text.h"
#include "audit/report/sections/findings.h"
#include "audit/verdict/headline.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

// XML cannot represent most control characters, U+FFFE or U+FFFF.
std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(PrintableLines(text), {{"&", "&amp;"},
                                                    {"<", "&lt;"},
                                                    {">", "&gt;"},
                                                    {"\"", "&quot;"},
                                                    {"\xef\xbf\xbe", "?"},
                                                    {"\xef\xbf\xbf", "?"}});
}

}  // namespace

std::string JunitReport(const v1::Job& job, const v1::Report& report) {
  const bool failed = report.verdict() == v1::DIVERGED && !Passes(report);
  const bool skipped = report.obstacle().kind() == v1::Obstacle::KIND_UNKNOWN_STACK;
  const bool error = !Passes(report) && !failed && !skipped;
  const std::string tag = failed ? "failure" : skipped ? "skipped" : error ? "error" : "system-out";
  const std::string message =
      tag == "system-out" ? "" : absl::StrCat(" message=\"", Escaped(report.headline()), "\"");
  const double seconds =
      absl::ToDoubleSeconds(FromProto(job.end_time()) - FromProto(job.create_time()));
  return absl::StrFormat(
      R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="twinrun" tests="1" failures="%d" errors="%d" skipped="%d" time="%.3f">
    <testcase classname="twinrun" name="%s" time="%.3f">
      <%s%s>%s</%s>
    </testcase>
  </testsuite>
</testsuites>
)",
      failed, error, skipped, seconds, Escaped(JobName(job.spec())), seconds, tag, message,
      Escaped(TextReport(report, {})), tag);
}

}  // namespace twinrun
