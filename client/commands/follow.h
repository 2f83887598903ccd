// Follows a job to its report, prints it, and gives the code to exit with.

#ifndef CLIENT_COMMANDS_FOLLOW_H_
#define CLIENT_COMMANDS_FOLLOW_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/api/client.h"
#include "client/cli/command_line.h"

namespace twinrun {

// Prints nothing if the job has no reason to wait.
void PrintWaitReason(const v1::Job& job);

void PrintReport(const v1::Report& report, const CommandLine& line);

ExitCode ExitCodeOf(const v1::Report& report, const CommandLine& line);

// Shows the job's progress until it ends. Then prints its report, and writes the --junit file.
absl::StatusOr<v1::Report> Follow(Client& client, const CommandLine& line, const std::string& job);
// As Follow, and Ctrl-C cancels the job.
absl::StatusOr<v1::Report> FollowOwnJob(Client& client, const CommandLine& line,
                                        const std::string& job);

}  // namespace twinrun

#endif  // CLIENT_COMMANDS_FOLLOW_H_
