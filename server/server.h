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

// Serves until it is destroyed.
class Server {
 public:
  struct Options {
    Address address;
    // For the pages, the metrics and the health checks.
    std::optional<Address> http = {};
    // Files of PEM: the certificate's chain, and its key. Both or neither.
    fs::path tls_certificate = {};
    fs::path tls_key = {};
    absl::Duration lease = absl::InfiniteDuration();
    int attempts = kDefaultAttempts;
    int queue_limit = kDefaultQueueLimit;
    int64_t trace_limit = kDefaultTraceLimit;
    // If set, it deletes the jobs that ended longer ago.
    std::optional<absl::Duration> keep = {};
    // If not empty, the batch script with which it starts workers.
    fs::path slurm_script = {};
    int slurm_limit = kDefaultSlurmLimit;
    // Where the structured log goes, or -1.
    int log = -1;
  };

  // Lives for the length of one command, on a socket that only its user can reach. It needs no
  // token. It schedules only the jobs that are submitted to it, and any number can share a home.
  static absl::StatusOr<std::unique_ptr<Server>> StartEmbedded(const fs::path& home);

  // The one service of a home. It carries on with the jobs that it had before a restart.
  // Every call needs a token. It also keeps the files that platform/net/address.h names.
  static absl::StatusOr<std::unique_ptr<Server>> StartService(const fs::path& home,
                                                              Options options);

  virtual ~Server() = default;

  // With the port that it got.
  virtual const Address& address() const = 0;
  // Null if it serves no HTTP.
  virtual const Address* http_address() const = 0;

  // Once, for an embedded server: serves its pages on loopback. Returns a URL that lets one browser
  // in, and leads it to the path.
  virtual absl::StatusOr<std::string> ServePages(const std::string& path) = 0;
};

}  // namespace twinrun

#endif  // SERVER_SERVER_H_
