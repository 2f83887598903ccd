#include "client/commands/evidence.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "audit/evidence/sign_off.h"
#include "audit/report/sections/findings.h"
#include "client/commands/exported.h"
#include "client/spec/users_file.h"
#include "client/terminal/terminal.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

absl::Status Download(Client& client, const v1::ExportJobRequest& request, const fs::path& folder) {
  std::string path;
  Fd file;
  int64_t size = 0;
  return client.Export(request, [&](const v1::ExportJobResponse& piece) -> absl::Status {
    if (!bag::IsSafePath(piece.path()))
      return absl::InvalidArgumentError("the server sent the unsafe path " + piece.path());
    if (std::exchange(path, piece.path()) != piece.path()) {
      std::error_code ignored;
      fs::create_directories((folder / path).parent_path(), ignored);
      ABSL_ASSIGN_OR_RETURN(file, OpenFile(folder / path, O_WRONLY | O_CREAT | O_EXCL, 0666));
      size = 0;
    }
    return WriteAt(file, folder / path, std::exchange(size, size + std::ssize(piece.data())),
                   piece.data());
  });
}

absl::StatusOr<PrivateKey> ReadPrivateKey(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string pem, ReadUsersFile(path));
  absl::StatusOr<PrivateKey> key = PrivateKey::From(pem);
  if (key.ok()) return key;
  return absl::InvalidArgumentError(
      StrCat("cannot sign with ", path, ": ", key.status().message()));
}

// Serializes signing, so that of two people who sign at once, the second sees the first's sign-off.
absl::StatusOr<Fd> LockFolderOf(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(Fd folder, OpenFile(path.parent_path(), O_RDONLY | O_DIRECTORY));
  // Failure is ignored, because some network file systems cannot lock a folder.
  flock(folder.get(), LOCK_EX);
  return folder;
}

}  // namespace

absl::Status ExportJob(Client& client, const CommandLine& line, const std::string& job) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job found, client.Job(job));
  const std::string name =
      line.output.empty() ? StrCat("twinrun-", found.id(), ".zip") : line.output;
  const fs::path path = PlainPath(name);
  std::error_code error;
  if (fs::exists(path, error) &&
      (IsZipName(path) || !fs::is_directory(path, error) || !fs::is_empty(path, error)))
    return absl::AlreadyExistsError(name + " is there already. Name a new folder or zip with -o.");
  fs::create_directories(path.parent_path(), error);
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder part,
                        TemporaryFolder::In(path.parent_path(), ".twinrun-"));
  v1::ExportJobRequest request;
  request.set_job(found.id());
  request.set_source(line.with_source);
  request.set_logs(line.with_logs);
  request.set_reproducers(line.with_reproducers);
  request.set_pdf(line.pdf);
  ABSL_RETURN_IF_ERROR(Download(client, request, part.path() / "bag"));
  ABSL_RETURN_IF_ERROR(MoveExportTo(part.path() / "bag", path));
  PrintNote(StrCat("exported job ", found.id(), " to ", name,
                   ", in which data/report.html is the report. To check it: twinrun verify ",
                   ShellWords({name})));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> SignExport(const CommandLine& line) {
  v1::SignOff sign_off;
  sign_off.set_name(ValidUtf8(line.signer));
  sign_off.set_meaning(ValidUtf8(line.meaning));
  std::optional<PrivateKey> key;
  if (!line.record_only) {
    if (line.keys.size() != 1 || line.signer.empty() || line.meaning.empty())
      return absl::InvalidArgumentError(
          "a sign-off takes --key, --name and --meaning. Make a key with: twinrun key create FILE");
    ABSL_RETURN_IF_ERROR(CheckSignOff(sign_off));
    ABSL_ASSIGN_OR_RETURN(key, ReadPrivateKey(line.keys[0]));
  }
  const fs::path path = PlainPath(line.path);
  ABSL_ASSIGN_OR_RETURN(const Fd lock, LockFolderOf(path));
  ABSL_ASSIGN_OR_RETURN(const CheckedExport checked, CheckExport(path, {}, path.parent_path()));
  const v1::Verification& found = checked.verification;
  if (!found.intact()) {
    return absl::DataLossError(StrCat("nothing was signed, since ", found.problems(0).file(), " ",
                                      found.problems(0).summary(), ". See: twinrun verify ",
                                      ShellWords({line.path})));
  }
  if (key) {
    ABSL_RETURN_IF_ERROR(
        AddSignOff(checked.folder, checked.files, found, sign_off, *key, absl::Now()));
    if (checked.unpacked) ABSL_RETURN_IF_ERROR(MoveExportTo(checked.folder, path));
    PrintNote(
        StrCat("signed as ", sign_off.name(), ", for job ", found.job(), ": ", found.headline()));
  }
  std::vector<std::string> envelopes(found.sign_offs_size() + (key ? 1 : 0));
  for (int i = 0; i < std::ssize(envelopes); ++i) {
    ABSL_ASSIGN_OR_RETURN(envelopes[i], ReadFile(checked.folder / SignOffEnvelope(i + 1)));
  }
  return envelopes;
}

absl::Status RecordSignOffs(Client& client, const std::vector<std::string>& envelopes) {
  for (const std::string& envelope : envelopes)
    ABSL_RETURN_IF_ERROR(client.RecordSignOff(envelope));
  PrintNote(StrCat("the audit log has this export's ", Counted(std::ssize(envelopes), "sign-off")));
  return absl::OkStatus();
}

absl::Status CreateKey(const CommandLine& line) {
  if (line.path.empty())
    return absl::InvalidArgumentError("name the file for it: twinrun key create FILE");
  const std::string public_path = line.path + ".pub";
  std::error_code ignored;
  for (const std::string& path : {line.path, public_path}) {
    if (fs::exists(fs::symlink_status(path, ignored)))
      return absl::AlreadyExistsError(path + " is there already. Name a new file.");
  }
  const PrivateKey key = PrivateKey::Generate();
  ABSL_RETURN_IF_ERROR(PrepareUsersFile(line.path));
  ABSL_ASSIGN_OR_RETURN(const Fd file, OpenFile(line.path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  ABSL_RETURN_IF_ERROR(WriteAt(file, line.path, 0, key.Pem()));
  ABSL_RETURN_IF_ERROR(WriteUsersFile(public_path, key.public_key().Pem()));
  PrintNote(StrCat("keep ", line.path, " to yourself, and give ", public_path,
                   " to whoever is to verify. Its id is ", key.public_key().Id()));
  return absl::OkStatus();
}

absl::Status ManageServiceKeys(Client& client, const CommandLine& line) {
  if (!line.path.empty())
    return absl::InvalidArgumentError("write one of: key create FILE, key show, key rotate");
  if (line.action == "rotate") {
    ABSL_ASSIGN_OR_RETURN(const v1::RotateKeyResponse made, client.RotateKey());
    if (line.json) PrintJson(made);
    PrintNote(StrCat("later exports are signed by ", made.key().id(),
                     ". Earlier ones still verify. Hand out again: twinrun key show"));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const v1::ListKeysResponse all, client.Keys());
  std::string text;
  for (const v1::SigningKey& key : all.keys()) {
    absl::StrAppend(&text, "# ", key.id(), ", made ", UtcTime(key.create_time()),
                    key.has_retire_time() ? ", retired " + UtcTime(key.retire_time()) : "", "\n",
                    key.public_key());
  }
  line.json ? PrintJson(all) : PrintOut(PrintableLines(text));
  return absl::OkStatus();
}

}  // namespace twinrun
