#include "server/reports/pdf.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "platform/program.h"
#include "platform/text.h"

namespace twinrun {

absl::StatusOr<fs::path> FindChromium() {
  const char* path = std::getenv("PATH");
  for (const char* name :
       {"chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"}) {
    for (const std::string_view folder :
         absl::StrSplit(path == nullptr ? "" : path, ':', absl::SkipEmpty())) {
      if (fs::path program = fs::path(folder) / name; access(program.c_str(), X_OK) == 0)
        return program;
    }
  }
  return absl::FailedPreconditionError(
      "a PDF takes chromium or google-chrome on PATH, on the server if there is one. Install it, "
      "or drop --pdf and print data/report.html from any browser.");
}

absl::Status PrintToPdf(const fs::path& chromium, const fs::path& html, const fs::path& pdf) {
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder made, TemporaryFolder::Short());
  // The page is copied here because this path needs no escaping in a file:// URL.
  const std::string folder = made.path();
  ABSL_ASSIGN_OR_RETURN(const std::string page, ReadFile(html));
  ABSL_RETURN_IF_ERROR(WriteFile(folder + "/report.html", page));
  std::string said;
  // Chromium's sandbox cannot start as root or in most containers. Going without it is safe, since
  // the page has no script and loads nothing.
  for (const bool sandbox : {true, false}) {
    if (sandbox && geteuid() == 0) continue;
    std::vector<std::string> words = {chromium,
                                      "--headless",
                                      "--disable-gpu",
                                      "--no-first-run",
                                      "--disable-background-networking",
                                      "--disable-component-update",
                                      "--host-resolver-rules=MAP * ~NOTFOUND",
                                      "--no-proxy-server",
                                      "--no-pdf-header-footer",
                                      "--user-data-dir=" + folder + "/profile",
                                      "--print-to-pdf=" + folder + "/report.pdf",
                                      "file://" + folder + "/report.html"};
    if (!sandbox) words.emplace_back("--no-sandbox");
    ABSL_ASSIGN_OR_RETURN(const ProgramResult result,
                          RunProgram(words, absl::Minutes(5), {"HOME=" + folder}));
    if (const auto printed = ReadFile(folder + "/report.pdf");
        printed.ok() && printed->starts_with("%PDF"))
      return WriteFile(pdf, *printed);
    said = result.err.substr(result.err.size() - std::min<size_t>(result.err.size(), 300));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      chromium.string(),
      " made no PDF. Drop --pdf, and print data/report.html from any browser. It said: ",
      ValidUtf8(said)));
}

}  // namespace twinrun
