// The routes for machines: /healthz, /readyz and /metrics.

#ifndef SERVER_WEB_MONITORING_H_
#define SERVER_WEB_MONITORING_H_

#include <optional>

#include "absl/status/status.h"
#include "server/core/core.h"
#include "server/web/http_server.h"

namespace twinrun {

// Answers a request for one of those routes, and returns nothing for any other path.
std::optional<HttpResponse> AnswerMonitor(const Core& core, const HttpRequest& request);

// Returns the HTTP status code for an error.
int HttpStatusOf(const absl::Status& status);

}  // namespace twinrun

#endif  // SERVER_WEB_MONITORING_H_
