// Lays a document out as GitHub Markdown, with no plots and no folded sections.

#ifndef AUDIT_REPORT_FORMATS_MARKDOWN_H_
#define AUDIT_REPORT_FORMATS_MARKDOWN_H_

#include <string>

#include "audit/report/outline.h"

namespace twinrun {

// Users' text cannot become markup, a link or a mention.
std::string Markdown(const Document& document);

}  // namespace twinrun

#endif  // AUDIT_REPORT_FORMATS_MARKDOWN_H_
