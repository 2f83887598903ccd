// A report in each of the forms that it can be saved in.

#ifndef AUDIT_REPORT_FORMATS_FORMATS_H_
#define AUDIT_REPORT_FORMATS_FORMATS_H_

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "audit/report/sections/document.h"

namespace twinrun {

struct ReportFormat {
  std::string_view name;
  std::string_view extension;
  std::string_view media_type;
};

inline constexpr std::array<ReportFormat, 5> kReportFormats = {{
    {"html", ".html", "text/html; charset=utf-8"},
    {"markdown", ".md", "text/markdown; charset=utf-8"},
    {"csv", ".csv", "text/csv; charset=utf-8"},
    {"json", ".json", "application/json"},
    {"text", ".txt", "text/plain; charset=utf-8"},
}};

// Finds a format by its name or extension, ignoring case. Returns null if there is none.
const ReportFormat* FindReportFormat(std::string_view name);

// `job` is null for a comparison of stored runs. Only HTML includes the logs.
std::string SavedReport(const ReportFormat& format, const v1::Job* job, const v1::Report& report,
                        const std::vector<LogTail>& logs);

}  // namespace twinrun

#endif  // AUDIT_REPORT_FORMATS_FORMATS_H_
