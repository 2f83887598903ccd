// Routes browsers' requests to the pages, and signs users in. No page changes a job.

#ifndef SERVER_WEB_SITE_H_
#define SERVER_WEB_SITE_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/core/core.h"
#include "server/web/http_server.h"
#include "server/web/job_pages.h"
#include "server/web/sessions.h"

namespace twinrun {

// Thread-safe.
class Site {
 public:
  enum class Entry {
    kByToken,
    // For an embedded server, whose Access lets anyone in.
    kByLink
  };

  Site(const Core& core, Entry entry);

  // For kByLink: returns a URL path that signs one browser in, once, and redirects it to `path`.
  std::string LinkTo(const std::string& path);

  HttpResponse Answer(const HttpRequest& request);

 private:
  HttpResponse Route(const HttpRequest& request);
  absl::StatusOr<Caller> Admit(const HttpRequest& request) const;
  HttpResponse SignIn(const HttpRequest& request);
  HttpResponse Admitted(const HttpRequest& request, const std::string& token);
  absl::StatusOr<HttpResponse> Page(const HttpRequest& request, const Caller& caller) const;

  const Core& core_;
  const Entry entry_;
  JobPages job_pages_;
  Sessions sessions_;
  Sessions links_;
};

}  // namespace twinrun

#endif  // SERVER_WEB_SITE_H_
