#include "client/record/left_parts.h"

#include "absl/strings/str_cat.h"
#include "client/record/part_sender.h"
#include "worker/record/part_watch.h"

namespace twinrun {

void SealLeftParts(const std::vector<fs::path>& spools) {
  for (const fs::path& path : spools) {
    // A spool with no state is still being prepared, or was never used.
    if (!IsUnsent(path) || !ReadSpool(path).ok()) continue;
    absl::StatusOr<Spool> spool = Spool::Open(path);
    if (!spool.ok() || spool->is_sealed() || !spool->CommandHasEnded()) continue;
    PartWatch(*spool, Secrets()).Seal(std::nullopt, /*is_late=*/true).IgnoreError();
  }
}

std::vector<std::string> SendLeftParts(Client& client, const fs::path& home,
                                       const std::string& server) {
  std::vector<std::string> notes;
  for (const fs::path& path : AllSpools(home)) {
    if (!IsUnsent(path)) continue;
    if (const auto state = ReadSpool(path); !state.ok() || state->server() != server) continue;
    SealLeftParts({path});
    absl::StatusOr<Spool> spool = Spool::Open(path);
    if (!spool.ok() || !spool->is_sealed()) continue;
    const Secrets none;
    RunOutput output(path, "", none);
    const absl::Status status = PartSender(*spool, output).Finish(client).status();
    if (!status.ok() && !absl::IsAborted(status))
      notes.push_back(
          absl::StrCat("the record in ", path.string(), " is not stored yet: ", status.message()));
  }
  return notes;
}

void RemoveSpoolsOfDeletedJobs(Client& client, const fs::path& home, const std::string& server) {
  for (const fs::path& path : AllSpools(home)) {
    const absl::StatusOr<v1::Spool> state = ReadSpool(path);
    if (IsUnsent(path) || !state.ok() || state->server() != server) continue;
    if (absl::IsNotFound(client.Job(state->job()).status())) RemoveTree(path);
  }
}

}  // namespace twinrun
