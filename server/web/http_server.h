// HTTP, with or without TLS. No other file knows cpp-httplib.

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
  // Decoded.
  std::string path;
  // As it was sent, with its query.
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

// With each value escaped, and those that are empty left out.
std::string WithQuery(const std::string& path,
                      const std::map<std::string, std::string>& parameters);

// Serves until it is destroyed.
class HttpServer {
 public:
  // Called on many threads.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // The address is one of TCP. The files are PEM, and are read if it has `tls`.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Address& address,
                                                           const fs::path& certificate,
                                                           const fs::path& key, Handler handler);
  virtual ~HttpServer() = default;

  // With the port that it got.
  virtual const Address& address() const = 0;
};

}  // namespace twinrun

#endif  // SERVER_WEB_HTTP_SERVER_H_
