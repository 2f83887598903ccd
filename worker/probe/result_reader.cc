#include "worker/probe/result_reader.h"

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "google/protobuf/json/json.h"
#include "platform/json.h"
#include "recorder/session/contract.h"
#include "recorder/trace/trace_format.h"
#include "twinrun/v1/results.pb.h"
#include "worker/probe/installation.h"
#include "worker/probe/launch.h"

namespace twinrun {
namespace {

// The worker and the reader communicate through these. The first has a NUL after each path.
constexpr char kLeftFile[] = "left";
constexpr char kAnswerFile[] = "read-results";
constexpr char kErrorFile[] = "read-error";

void HideSecrets(const Secrets& secrets, v1::Results& results) {
  for (v1::ResultFile& file : *results.mutable_files()) {
    file.set_path(secrets.Hide(file.path()));
    file.set_pattern(secrets.Hide(file.pattern()));
    for (v1::ResultField& field : *file.mutable_fields()) {
      // Names of plain lines are skipped: they hold no text of the file, and long files have many.
      if (!field.name().starts_with(", line ") || absl::StrContains(field.name(), '['))
        field.set_name(secrets.Hide(field.name()));
      if (!field.value().empty()) field.set_value(secrets.Hide(field.value()));
      for (std::string& name : *field.mutable_names()) name = secrets.Hide(name);
    }
  }
}

}  // namespace

absl::Status ReadResultFiles(ReaderLaunch launch, const Workspace& workspace, Process& process,
                             const Secrets& secrets, absl::FunctionRef<bool()> wanted) {
  const fs::path folder = ProbeFolder(workspace.scratch());
  std::string left;
  for (const fs::path& path : launch.left) left.append(path.native()).push_back('\0');
  ABSL_RETURN_IF_ERROR(WriteFile(folder / kLeftFile, left));
  launch.environment.erase("LD_PRELOAD");
  launch.environment.erase(session::kFolderVariable);
  const fs::path scratch = workspace.ScratchInRun();
  ABSL_RETURN_IF_ERROR(process.Launch(
      "/", {launch.python, "-I", "-B", scratch / "lib" / kResultReaderFile, ProbeFolder(scratch)},
      launch.environment));
  while (!process.all_gone()) {
    if (!wanted()) process.KillAll();
    process.Wait(absl::Milliseconds(100));
  }
  if (process.start_error() != 0) return absl::ErrnoToStatus(process.start_error(), launch.python);
  const absl::StatusOr<std::string> answer = ReadFile(folder / kAnswerFile);
  if (!answer.ok() || process.status() != 0) {
    return absl::InternalError(
        ReadFile(folder / kErrorFile).value_or("the process that reads them was killed"));
  }
  v1::Results results;
  ABSL_RETURN_IF_ERROR(ParseJson(*answer, results));
  HideSecrets(secrets, results);
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(results, &json));
  return WriteFile(folder / trace::kResultsFile, json);
}

}  // namespace twinrun
