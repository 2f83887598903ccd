// An HTTP server, with or without TLS. No other file depends on cpp-httplib.

#ifndef SERVER_WEB_HTTP_SERVER_H_
#define SERVER_WEB_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "platform/net/address.h"

namespace twinrun {

struct HttpRequest {
  // HEAD is given as GET.
  std::string method;
  // The path, with its percent escapes decoded.
  std::string path;
  // The path and the query, exactly as they were sent.
  std::string target;
  // From the query, and from a form that was posted.
  std::map<std::string, std::string> parameters;
  // By their names in lower case.
  std::map<std::string, std::string> headers;
  bool tls = false;
  // Its Host header names this server: loopback, or with TLS a name in the certificate.
  bool known_host = false;

  // Each is empty if there is none.
  std::string Parameter(const std::string& name) const;
  std::string Header(const std::string& name) const;
  std::string BearerToken() const;
};

struct HttpResponse {
  int status = 200;
  std::string body = {};
  std::string type = "text/plain; charset=utf-8";
  std::map<std::string, std::string> headers = {};
};

// Appends the parameters to the path as a query. It escapes values, and leaves out empty ones.
std::string WithQuery(const std::string& path,
                      const std::map<std::string, std::string>& parameters);

// Serves until it is destroyed.
class HttpServer {
 public:
  // Called on many threads.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // The address must be TCP. The PEM files are read only if it has `tls`.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Address& address,
                                                           const fs::path& certificate,
                                                           const fs::path& key, Handler handler);
  virtual ~HttpServer() = default;

  // Returns the address with the port that was actually bound.
  virtual const Address& address() const = 0;
};

}  // namespace twinrun

#endif  // SERVER_WEB_HTTP_SERVER_H_
