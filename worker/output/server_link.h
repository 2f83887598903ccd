// A worker's calls to its server.

#ifndef WORKER_OUTPUT_SERVER_LINK_H_
#define WORKER_OUTPUT_SERVER_LINK_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "platform/net/address.h"
#include "twinrun/v1/worker_service.pb.h"

namespace twinrun {

// Each method makes one attempt, with a deadline. Thread-safe.
class ServerLink {
 public:
  // The server need not be up yet.
  static absl::StatusOr<std::unique_ptr<ServerLink>> To(const Endpoint& server);
  virtual ~ServerLink() = default;

  // The id of the worker that uses this link must end with this text, which is unique to the link.
  virtual const std::string& id_ending() const = 0;

  virtual absl::StatusOr<v1::PollResponse> Poll(const v1::PollRequest& request) = 0;
  // Cancels the poll under way, or the next one if none is under way.
  virtual void InterruptPoll() = 0;
  // Ends the poll under way, and makes later ones fail.
  virtual void StopPolling() = 0;

  virtual absl::StatusOr<v1::GetSnapshotResponse> GetSnapshot(
      const v1::GetSnapshotRequest& request) = 0;
  virtual absl::StatusOr<v1::GetChunksResponse> GetChunks(const v1::GetChunksRequest& request) = 0;
  virtual absl::StatusOr<v1::GetWeightsResponse> GetWeights(
      const v1::GetWeightsRequest& request) = 0;
  virtual absl::Status Append(const v1::AppendRequest& request) = 0;
  virtual absl::Status ReportNode(const v1::ReportNodeRequest& request) = 0;
  virtual absl::StatusOr<v1::GetSharedFilesResponse> GetSharedFiles(
      const v1::GetSharedFilesRequest& request) = 0;
  virtual absl::Status Finish(const v1::FinishRequest& request) = 0;
};

// Whether the same call may yet succeed, as it may when the server is restarting.
bool IsTransient(const absl::Status& status);

}  // namespace twinrun

#endif  // WORKER_OUTPUT_SERVER_LINK_H_
