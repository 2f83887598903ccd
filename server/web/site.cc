#include "server/web/site.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "audit/report/formats/html.h"
#include "platform/crypto/sha256.h"
#include "platform/text.h"
#include "server/web/list_pages.h"
#include "server/web/monitoring.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr char kHtml[] = "text/html; charset=utf-8";

// Cookies do not tell ports apart, so two servers on one host need two names.
std::string CookieName(const HttpRequest& request) {
  return "twinrun-" + Sha256Hex(request.Header("host")).substr(0, 8);
}

std::string SessionOf(const HttpRequest& request) {
  const std::string header = request.Header("cookie");
  for (std::string_view cookie : absl::StrSplit(header, ';')) {
    cookie = absl::StripAsciiWhitespace(cookie);
    if (absl::ConsumePrefix(&cookie, CookieName(request) + "=")) return std::string(cookie);
  }
  return "";
}

std::string Cookie(const HttpRequest& request, const std::string& secret) {
  const bool secure = request.tls || request.Header("origin").starts_with("https://");
  return StrCat(CookieName(request), "=", secret, "; Path=/; HttpOnly; SameSite=Lax",
                secure ? "; Secure" : "", secret.empty() ? "; Max-Age=0" : "");
}

// Whether the request comes from another site and does more than follow a link to a page.
bool IsCrossSite(const HttpRequest& request) {
  const std::string site = request.Header("sec-fetch-site");
  if (site.empty()) {
    const std::string origin = request.Header("origin");
    return !origin.empty() &&
           origin != StrCat(request.tls ? "https://" : "http://", request.Header("host"));
  }
  const bool follows_link =
      request.method == "GET" && request.Header("sec-fetch-dest") == "document";
  return site != "same-origin" && site != "none" && !follows_link;
}

// Returns where to redirect after signing in, which is always a path on this site.
std::string NextOf(const HttpRequest& request) {
  const std::string next = request.Parameter("next");
  const bool plain =
      std::ranges::all_of(next, [](char c) { return absl::ascii_isgraph(c) && c != '\\'; });
  return plain && next.starts_with('/') && !next.starts_with("//") ? next : "/";
}

HttpResponse Redirect(const std::string& target) {
  return {.status = 303, .headers = {{"Location", target}}};
}

HttpResponse Notice(int status, const std::string& title, std::string text,
                    const Frame& frame = {}) {
  Document page = {.title = title};
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  page.Add("").Add(Paragraph{ValidUtf8(text)});
  return {status, Html(page, frame), kHtml};
}

Frame FrameFor(const Caller& caller, Site::Entry entry) {
  if (entry == Site::Entry::kByLink) return {{{"Jobs", "/"}, {"Compare", "/compare"}}};
  return {{{"Jobs", "/"}, {"Workers", "/workers"}, {"Compare", "/compare"}}, caller.name};
}

}  // namespace

Site::Site(const Core& core, Entry entry)
    : core_(core),
      entry_(entry),
      job_pages_(core),
      sessions_(core.scheduler.options().now),
      links_(core.scheduler.options().now) {}

std::string Site::LinkTo(const std::string& path) {
  return WithQuery("/sign-in", {{"key", links_.Open("")}, {"next", path}});
}

absl::StatusOr<Caller> Site::Admit(const HttpRequest& request) const {
  std::optional<std::string> token = sessions_.TokenOf(SessionOf(request));
  if (entry_ == Entry::kByToken && !request.BearerToken().empty()) token = request.BearerToken();
  if (!token) return absl::UnauthenticatedError("sign in first");
  // The token is checked at each request, so that revoking it ends its sessions.
  return core_.access.Admit(*token, v1::ROLE_VIEWER);
}

HttpResponse Site::Admitted(const HttpRequest& request, const std::string& token) {
  HttpResponse response = Redirect(NextOf(request));
  response.headers["Set-Cookie"] = Cookie(request, sessions_.Open(token));
  return response;
}

HttpResponse Site::SignIn(const HttpRequest& request) {
  if (request.method == "GET" && Admit(request).ok()) return Redirect(NextOf(request));
  if (entry_ == Entry::kByLink) {
    if (links_.Close(request.Parameter("key"))) return Admitted(request, "");
    return Notice(403, "This link has been used",
                  "It lets one browser in, once. For another, run twinrun show --open again.");
  }
  Document page = {.title = "Sign in"};
  Outline& section = page.Add("");
  int status = 200;
  if (request.method == "POST") {
    const std::string token(absl::StripAsciiWhitespace(request.Parameter("token")));
    const absl::Status admitted = core_.access.Admit(token, v1::ROLE_VIEWER).status();
    if (admitted.ok()) return Admitted(request, token);
    status = HttpStatusOf(admitted);
    section.Add(Paragraph{absl::IsPermissionDenied(admitted)
                              ? "That is a worker's token, which cannot read jobs."
                              : "That is not a token in force on this server."});
  }
  section.Add(Form{WithQuery("/sign-in", {{"next", NextOf(request)}}),
                   "post",
                   {{"token", "Token", "password"}},
                   "Sign in"});
  section.Add(Paragraph{"An admin makes one with: twinrun token create NAME --role viewer"});
  return {status, Html(page, Frame()), kHtml};
}

absl::StatusOr<HttpResponse> Site::Page(const HttpRequest& request, const Caller& caller) const {
  const std::vector<std::string> parts =
      absl::StrSplit(ValidUtf8(request.path), '/', absl::SkipEmpty());
  absl::StatusOr<Document> page = absl::NotFoundError("there is no such page.");
  if (parts.empty() || parts == std::vector<std::string>{"jobs"}) {
    page = JobsPage(core_, request);
  } else if (request.path == "/workers") {
    page = WorkersPage(core_);
  } else if (request.path == "/compare") {
    page = job_pages_.Comparison(request.Parameter("first"), request.Parameter("second"), caller);
  } else if (parts[0] == "jobs" && parts.size() == 2) {
    page = job_pages_.Report(parts[1]);
  } else if (parts[0] == "jobs" && parts.size() == 3) {
    if (parts[2] == "history") page = job_pages_.History(parts[1]);
    if (parts[2] == "logs") page = job_pages_.Logs(parts[1], ValidUtf8(request.Parameter("run")));
    const fs::path file = parts[2];
    if (const ReportFormat* format = FindReportFormat(file.extension().string());
        format != nullptr && file.stem() == "report") {
      ABSL_ASSIGN_OR_RETURN(std::string body, job_pages_.Saved(parts[1], *format));
      return HttpResponse{200,
                          std::move(body),
                          std::string(format->media_type),
                          {{"Content-Disposition", StrCat("attachment; filename=twinrun-",
                                                          RowId(parts[1]), format->extension)}}};
    }
  }
  ABSL_RETURN_IF_ERROR(page.status());
  return HttpResponse{200, Html(*page, FrameFor(caller, entry_)), kHtml};
}

HttpResponse Site::Route(const HttpRequest& request) {
  // The check of Host stops other sites' pages. Those cannot make a browser send a bearer token, so
  // a request that has one may use any host name.
  const bool has_token = entry_ == Entry::kByToken && !request.BearerToken().empty();
  if (!request.known_host && !has_token)
    return {421, "the Host header must be loopback, or a name in the server's certificate\n"};
  if (IsCrossSite(request)) return {403, "this request comes from another site\n"};
  if (request.path == "/sign-in") return SignIn(request);
  if (request.method != "GET") {
    if (request.path != "/sign-out")
      return {.status = 405, .body = "pages change nothing\n", .headers = {{"Allow", "GET, HEAD"}}};
    sessions_.Close(SessionOf(request));
    HttpResponse response = Redirect("/sign-in");
    response.headers["Set-Cookie"] = Cookie(request, "");
    return response;
  }
  const absl::StatusOr<Caller> caller = Admit(request);
  if (!caller.ok() && has_token)
    return {HttpStatusOf(caller.status()), StrCat(caller.status().message(), "\n")};
  if (!caller.ok()) return Redirect(WithQuery("/sign-in", {{"next", request.target}}));
  absl::StatusOr<HttpResponse> page = Page(request, *caller);
  if (page.ok()) return *std::move(page);
  return Notice(HttpStatusOf(page.status()),
                absl::IsNotFound(page.status()) ? "Not found" : "That cannot be shown",
                std::string(page.status().message()), FrameFor(*caller, entry_));
}

HttpResponse Site::Answer(const HttpRequest& request) {
  HttpResponse response = Route(request);
  response.headers.insert({{"Content-Security-Policy", ContentSecurityPolicy()},
                           {"X-Content-Type-Options", "nosniff"},
                           {"Referrer-Policy", "same-origin"},
                           {"Cross-Origin-Opener-Policy", "same-origin"},
                           {"Cross-Origin-Resource-Policy", "same-origin"},
                           {"Cache-Control", "no-store"}});
  return response;
}

}  // namespace twinrun
