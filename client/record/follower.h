// The work of `twinrun record`, in the process that follows the command.

#ifndef CLIENT_RECORD_FOLLOWER_H_
#define CLIENT_RECORD_FOLLOWER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/record/in_place.h"
#include "platform/files.h"

namespace twinrun {

struct RecordRequest {
  // Complete, and with its secrets.
  v1::JobSpec spec;
  absl::StatusOr<fs::path> home;
  // As in Spool.server.
  std::string server;
  // Files of twinrun's own, which the snapshot leaves out.
  std::vector<fs::path> own_files;
  // The client keeps an embedded server alive, if it has one.
  std::function<absl::StatusOr<std::shared_ptr<Client>>()> connect;
};

// Records the command that `waiter` starts in the current folder. Every failure becomes a note.
void FollowCommand(const RecordRequest& request, Waiter& waiter);

}  // namespace twinrun

#endif  // CLIENT_RECORD_FOLLOWER_H_
