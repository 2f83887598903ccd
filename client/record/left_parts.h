// Tends the spools that earlier commands have left in a home. `server` is as in Spool.server, and
// only the spools for that server are touched.

#ifndef CLIENT_RECORD_LEFT_PARTS_H_
#define CLIENT_RECORD_LEFT_PARTS_H_

#include <string>
#include <vector>

#include "client/api/client.h"
#include "platform/files.h"

namespace twinrun {

// Seals those of the spools whose command has ended with no twinrun following it.
void SealLeftParts(const std::vector<fs::path>& spools);

// Seals such parts, and sends all that are sealed. Returns a note on each that it could not send.
std::vector<std::string> SendLeftParts(Client& client, const fs::path& home,
                                       const std::string& server);

// Removes the spools, with their snapshots, whose jobs have been deleted.
void RemoveSpoolsOfDeletedJobs(Client& client, const fs::path& home, const std::string& server);

}  // namespace twinrun

#endif  // CLIENT_RECORD_LEFT_PARTS_H_
