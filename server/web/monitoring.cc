#include "server/web/monitoring.h"

namespace twinrun {

namespace {

HttpResponse Readiness(const Core& core) {
  // This route needs no token, so its answers reveal nothing about the server's files.
  if (!core.store.Get(&Tables::OutsideVersion).ok()) return {503, "the database cannot be read\n"};
  if (!core.files.CheckRoom().ok()) return {503, "the disk is full\n"};
  return {200, "ready\n"};
}

HttpResponse Scrape(const Core& core, const HttpRequest& request) {
  const absl::Status admitted = core.access.Admit(request.BearerToken(), v1::ROLE_VIEWER).status();
  if (!admitted.ok()) {
    return {.status = HttpStatusOf(admitted),
            .body = "Send a viewer's token, as the header 'Authorization: Bearer TOKEN'.\n",
            .headers = {{"WWW-Authenticate", "Bearer"}}};
  }
  const auto suspects =
      core.store.Get(&Tables::Suspects).value_or(std::vector<v1::SuspectDevice>());
  return {.body = core.metrics.Scrape({.now = core.scheduler.options().now(),
                                       .totals = core.scheduler.Count(),
                                       .workers = core.scheduler.Workers(),
                                       .suspect_devices = std::ssize(suspects),
                                       .free_bytes = core.files.FreeBytes().value_or(0),
                                       .dropped_lines = core.log.dropped()}),
          .type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace

std::optional<HttpResponse> AnswerMonitor(const Core& core, const HttpRequest& request) {
  if (request.path == "/healthz") return HttpResponse{200, "alive\n"};
  if (request.path == "/readyz") return Readiness(core);
  if (request.path == "/metrics") return Scrape(core, request);
  return std::nullopt;
}

int HttpStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kFailedPrecondition:
      return 409;
    default:
      return 500;
  }
}

}  // namespace twinrun
