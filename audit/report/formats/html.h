// Lays a document out as one self-contained HTML file. It is the only user of inja.

#ifndef AUDIT_REPORT_FORMATS_HTML_H_
#define AUDIT_REPORT_FORMATS_HTML_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/report/outline.h"

namespace twinrun {

// The navigation that the service's web site puts around a document.
struct Frame {
  std::vector<Link> navigation;
  // Empty if nobody has signed in.
  std::string user = {};
};

// With no frame, the result is a file to save: it has no script, and cannot reach any server.
std::string Html(const Document& document, const std::optional<Frame>& frame = std::nullopt);

// The value of the site's HTTP header. It lets a page use only its own style and script.
const std::string& ContentSecurityPolicy();

// Returns the verdict that a file from Html shows at its top, or an empty string.
std::string VerdictShownIn(std::string_view html);

}  // namespace twinrun

#endif  // AUDIT_REPORT_FORMATS_HTML_H_
