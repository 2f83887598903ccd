// Prints an HTML file to PDF, with a Chromium from PATH.

#ifndef SERVER_REPORTS_PDF_H_
#define SERVER_REPORTS_PDF_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// FAILED_PRECONDITION, with advice for the user, if there is none.
absl::StatusOr<fs::path> FindChromium();

absl::Status PrintToPdf(const fs::path& chromium, const fs::path& html, const fs::path& pdf);

}  // namespace twinrun

#endif  // SERVER_REPORTS_PDF_H_
