#include "server/web/http_server.h"

#include <httplib.h>
#include <openssl/x509v3.h>

#include <string_view>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "platform/text.h"

namespace twinrun {

namespace {

// An open connection holds a thread.
constexpr size_t kThreads = 4;
constexpr size_t kMostThreads = 128;
constexpr size_t kMostWaiting = 256;
constexpr int kIdleSeconds = 2;
constexpr size_t kLargestBody = 16 << 10;

std::string Find(const std::map<std::string, std::string>& all, const std::string& name) {
  const auto found = all.find(name);
  return found == all.end() ? "" : found->second;
}

std::string WithoutBrackets(std::string_view host) {
  return std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
}

class RunningHttpServer final : public HttpServer {
 public:
  RunningHttpServer(const Address& address, const fs::path& certificate, const fs::path& key,
                    Handler handler)
      : address_(address), handler_(std::move(handler)) {
    if (address.tls) {
      auto server = std::make_unique<httplib::SSLServer>(certificate.c_str(), key.c_str());
      if (server->is_valid())
        certificate_ = SSL_CTX_get0_certificate(static_cast<SSL_CTX*>(server->tls_context()));
      server_ = std::move(server);
    } else {
      server_ = std::make_unique<httplib::Server>();
    }
    server_->new_task_queue = [] {
      return new httplib::ThreadPool(kThreads, kMostThreads, kMostWaiting);
    };
    // This replaces the default SO_REUSEPORT, which would let a second server bind the same port.
    server_->set_socket_options([](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    server_->set_tcp_nodelay(true);
    server_->set_keep_alive_timeout(kIdleSeconds);
    server_->set_payload_max_length(kLargestBody);
    const auto answer = [this](const httplib::Request& in, httplib::Response& out) {
      HttpResponse response = handler_(Convert(in));
      out.status = response.status;
      for (const auto& [name, value] : response.headers) out.set_header(name, value);
      out.set_content(std::move(response.body), response.type);
    };
    // Patterns of this form need no regular expression, whose matching recurses on long paths.
    for (const char* pattern : {"/", "/:a", "/:a/:b", "/:a/:b/:c", "/:a/:b/:c/:d"})
      server_->Get(pattern, answer).Post(pattern, answer);
  }

  ~RunningHttpServer() override {
    server_->stop();
    if (thread_.joinable()) thread_.join();
  }

  bool Listen() {
    const std::string host = WithoutBrackets(address_.host);
    if (address_.port == 0) {
      address_.port = server_->bind_to_any_port(host);
    } else if (!server_->bind_to_port(host, address_.port)) {
      return false;
    }
    if (address_.port < 0) return false;
    thread_ = std::thread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return true;
  }

  const Address& address() const override { return address_; }

 private:
  bool IsKnownHost(const std::string& header) const {
    const absl::StatusOr<Address> named = Address::Parse("https://" + header);
    if (!named.ok() || !named->socket.empty()) return false;
    if (named->IsLocal() || certificate_ == nullptr) return named->IsLocal();
    const std::string host = WithoutBrackets(named->host);
    return X509_check_host(certificate_, host.data(), host.size(), 0, nullptr) == 1 ||
           X509_check_ip_asc(certificate_, host.c_str(), 0) == 1;
  }

  HttpRequest Convert(const httplib::Request& in) const {
    HttpRequest request = {.method = in.method == "HEAD" ? "GET" : in.method,
                           .path = in.path,
                           .target = in.target,
                           .parameters = {in.params.begin(), in.params.end()},
                           .headers = {},
                           .tls = address_.tls};
    for (const auto& [name, value] : in.headers)
      request.headers[absl::AsciiStrToLower(name)] = value;
    request.known_host = IsKnownHost(request.Header("host"));
    return request;
  }

  Address address_;
  Handler handler_;
  std::unique_ptr<httplib::Server> server_;
  X509* certificate_ = nullptr;
  std::thread thread_;
};

}  // namespace

std::string HttpRequest::Parameter(const std::string& name) const { return Find(parameters, name); }

std::string HttpRequest::Header(const std::string& name) const { return Find(headers, name); }

std::string HttpRequest::BearerToken() const {
  return twinrun::BearerToken(Header("authorization"));
}

std::string WithQuery(const std::string& path,
                      const std::map<std::string, std::string>& parameters) {
  std::string target = path;
  for (const auto& [name, value] : parameters) {
    if (!value.empty())
      absl::StrAppend(&target, target == path ? "?" : "&", name, "=",
                      httplib::encode_uri_component(value));
  }
  return target;
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address,
                                                              const fs::path& certificate,
                                                              const fs::path& key,
                                                              Handler handler) {
  auto server = std::make_unique<RunningHttpServer>(address, certificate, key, std::move(handler));
  if (server->Listen()) return server;
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot serve HTTP on ", address.Text(), ". If it is in use, pick another with --http."));
}

}  // namespace twinrun
