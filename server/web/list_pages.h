// The pages that list jobs and workers.

#ifndef SERVER_WEB_LIST_PAGES_H_
#define SERVER_WEB_LIST_PAGES_H_

#include "absl/status/statusor.h"
#include "audit/report/outline.h"
#include "server/core/core.h"
#include "server/web/http_server.h"

namespace twinrun {

absl::StatusOr<Document> JobsPage(const Core& core, const HttpRequest& request);
absl::StatusOr<Document> WorkersPage(const Core& core);

}  // namespace twinrun

#endif  // SERVER_WEB_LIST_PAGES_H_
