// Lays a document out as one HTML file that needs no other. No other file knows inja.

#ifndef AUDIT_REPORT_FORMATS_HTML_H_
#define AUDIT_REPORT_FORMATS_HTML_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/report/outline.h"

namespace twinrun {

// What a page of the site has round its document.
struct Frame {
  std::vector<Link> navigation;
  // Empty if nobody has signed in.
  std::string user = {};
};

// With no frame, it is a file to keep: it has no script, and cannot reach any server.
std::string Html(const Document& document, const std::optional<Frame>& frame = std::nullopt);

// For the site's header. It lets a page run its own style and script, and nothing else.
const std::string& ContentSecurityPolicy();

// The verdict that a file from Html shows at its top, or nothing.
std::string VerdictShownIn(std::string_view html);

}  // namespace twinrun

#endif  // AUDIT_REPORT_FORMATS_HTML_H_
