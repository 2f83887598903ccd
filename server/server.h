// The server: a store, a scheduler, the gRPC services and the HTTP routes.

#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"
#include "platform/limits.h"
#include "platform/net/address.h"

namespace twinrun {

// Owns its threads, its listeners and its connection to the store, and serves until it is
// destroyed.
class Server {
 public:
  struct Options {
    Address address;
    // Where to serve the pages, the metrics and the health checks, if anywhere.
    std::optional<Address> http = {};
    // Paths of PEM files with the certificate's chain and its key. Set both or neither.
    fs::path tls_certificate = {};
    fs::path tls_key = {};
    absl::Duration lease = absl::InfiniteDuration();
    int attempts = kDefaultAttempts;
    int queue_limit = kDefaultQueueLimit;
    int64_t trace_limit = kDefaultTraceLimit;
    // If set, the server deletes the jobs that ended longer ago than this.
    std::optional<absl::Duration> keep = {};
    // If not empty, the batch script with which it starts workers.
    fs::path slurm_script = {};
    int slurm_limit = kDefaultSlurmLimit;
    // The file descriptor for the structured log, or -1 for none.
    int log = -1;
  };

  // Starts a server for one command, on a socket that only its user can reach, so calls need no
  // token. It schedules only the jobs that are submitted to it, and any number can share a home.
  static absl::StatusOr<std::unique_ptr<Server>> StartEmbedded(const fs::path& home);

  // Starts the one service of a home, which carries on with the jobs that it had before a restart.
  // Every call needs a token. It writes the files that platform/net/address.h names.
  static absl::StatusOr<std::unique_ptr<Server>> StartService(const fs::path& home,
                                                              Options options);

  virtual ~Server() = default;

  // Returns the address with the port that was actually bound.
  virtual const Address& address() const = 0;
  // Null if it serves no HTTP.
  virtual const Address* http_address() const = 0;

  // Serves an embedded server's pages on loopback. Call it at most once. Returns a URL that signs
  // one browser in and redirects it to `path`.
  virtual absl::StatusOr<std::string> ServePages(const std::string& path) = 0;
};

}  // namespace twinrun

#endif  // SERVER_SERVER_H_
