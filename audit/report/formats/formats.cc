#include "audit/report/formats/formats.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "audit/report/formats/csv.h"
#include "audit/report/formats/html.h"
#include "audit/report/formats/markdown.h"
#include "audit/report/formats/text.h"
#include "platform/json.h"

namespace twinrun {

const ReportFormat* FindReportFormat(std::string_view name) {
  const std::string word = absl::AsciiStrToLower(absl::StripPrefix(name, "."));
  for (const ReportFormat& format : kReportFormats) {
    if (word == format.name || word == format.extension.substr(1)) return &format;
  }
  return nullptr;
}

std::string SavedReport(const ReportFormat& format, const v1::Job* job, const v1::Report& report,
                        const std::vector<LogTail>& logs) {
  if (format.name == "html") return Html(ReportDocument(job, report, logs));
  if (format.name == "markdown") return Markdown(ReportDocument(job, report, {}));
  if (format.name == "csv") return CsvReport(report);
  return format.name == "json" ? ToJson(report) : TextReport(report, {.names_job = false});
}

}  // namespace twinrun
