// The server: a store, a scheduler and the gRPC services, on a private Unix socket.

#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "platform/files.h"

namespace twinrun {

// Serves until it is destroyed.
class Server {
 public:
  // Lives for the length of one command. It schedules only the jobs that are submitted to it, and
  // any number can share a home.
  static absl::StatusOr<std::unique_ptr<Server>> StartEmbedded(const fs::path& home);

  // The one service of a home. It carries on with the jobs that it had before a restart.
  static absl::StatusOr<std::unique_ptr<Server>> StartService(const fs::path& home,
                                                              absl::Duration lease);

  virtual ~Server() = default;

  // Only its owner can reach it.
  virtual const fs::path& socket() const = 0;
};

}  // namespace twinrun

#endif  // SERVER_SERVER_H_
