// Says how the command of a record is run: as it is, as several nodes here, or on workers.

#ifndef CLIENT_RECORD_RECORDED_COMMAND_H_
#define CLIENT_RECORD_RECORDED_COMMAND_H_

#include "absl/status/statusor.h"
#include "client/record/follower.h"
#include "client/record/in_place.h"

namespace twinrun {

// It sets the spec's variables in this process. `request` must outlive the result.
absl::StatusOr<InPlace> RecordedCommand(const RecordRequest& request);

}  // namespace twinrun

#endif  // CLIENT_RECORD_RECORDED_COMMAND_H_
