// Sends a spool's part to its server, as it grows or all at once.

#ifndef CLIENT_RECORD_PART_SENDER_H_
#define CLIENT_RECORD_PART_SENDER_H_

#include <optional>

#include "absl/status/status.h"
#include "client/api/client.h"
#include "worker/output/run_output.h"
#include "worker/record/spool.h"

namespace twinrun {

// In a spool, this folder has the contents of the job's files, as PutChunksRequests.
inline constexpr char kChunksFolder[] = "chunks";

// A call that fails loses nothing, and can be made again. The arguments must outlive it.
class PartSender {
 public:
  PartSender(Spool& spool, RunOutput& output) : spool_(spool), output_(output) {}

  // Sends what the output has seen so far. ABORTED if the server will never take the part, since
  // its record was cancelled or deleted.
  absl::Status Send(Client& client);
  // Sends the rest of a part that is sealed, and marks the spool as sent. Returns its job, which
  // has ended unless another of its parts is running.
  absl::StatusOr<v1::Job> Finish(Client& client);

 private:
  absl::Status Start(Client& client);
  absl::Status SendSource(Client& client, v1::Source& source);
  absl::Status Append(Client& client, v1::AppendPartRequest request);

  Spool& spool_;
  RunOutput& output_;
  std::optional<v1::Lease> lease_;
};

}  // namespace twinrun

#endif  // CLIENT_RECORD_PART_SENDER_H_
