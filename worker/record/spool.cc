#include "worker/record/spool.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "platform/crypto/random_id.h"
#include "platform/crypto/sha256.h"
#include "platform/json.h"
#include "platform/proto_time.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

constexpr char kSpoolsFolder[] = "records";
constexpr char kStateFile[] = "state";
// This file is there until the part has been sent.
constexpr char kLockFile[] = "unsent";
constexpr char kReserveFile[] = "reserve";
constexpr size_t kReserveSize = size_t{1} << 20;
constexpr size_t kFolderTagSize = 12;
constexpr absl::Duration kSilenceElsewhere = absl::Minutes(30);

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string ThisSystem() {
  std::error_code ignored;
  return absl::StrCat(
      absl::StripAsciiWhitespace(ReadFile("/proc/sys/kernel/random/boot_id").value_or("")), " ",
      fs::read_symlink("/proc/self/ns/pid", ignored).string());
}

// Returns 0 for a process that has ended.
int64_t StartTicks(pid_t pid) {
  constexpr size_t kStartField = 19;
  const std::string stat = ReadFile(absl::StrCat("/proc/", pid, "/stat")).value_or("");
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  int64_t ticks = 0;
  const bool lives = fields.size() > kStartField && fields[0] != "Z" &&
                     absl::SimpleAtoi(fields[kStartField], &ticks);
  return lives ? ticks : 0;
}

}  // namespace

absl::StatusOr<Spool> Spool::Make(const fs::path& home, const fs::path& folder) {
  const absl::Time now = absl::Now();
  const std::string id = RandomId();
  const fs::path path =
      RealPath(home) / kSpoolsFolder /
      absl::StrCat(absl::FormatTime("%Y%m%dT%H%M%E3S", now, absl::UTCTimeZone()), "-", id, "-",
                   Sha256Hex(folder.native()).substr(0, kFolderTagSize));
  ABSL_RETURN_IF_ERROR(MakeFolders(path));
  absl::StatusOr<Fd> lock = TryLock(path / kLockFile);
  absl::Status status = lock.status();
  if (status.ok()) status = WriteFile(path / kReserveFile, std::string(kReserveSize, ' '));
  if (!status.ok()) {
    RemoveTree(path);
    return status;
  }
  Spool spool(path, *std::move(lock));
  spool.state_.set_version(1);
  spool.state_.set_system(ThisSystem());
  spool.state_.set_slurm_job(Variable("SLURM_JOB_ID"));
  spool.state_.set_slurm_restarts(Variable("SLURM_RESTART_COUNT"));
  v1::Part& part = *spool.state_.mutable_plan()->mutable_part();
  part.set_id(id);
  part.set_folder(path.string());
  *part.mutable_start_time() = ToProto(now);
  return spool;
}

absl::StatusOr<Spool> Spool::Open(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(Fd lock, TryLock(path / kLockFile));
  Spool spool(path, std::move(lock));
  ABSL_ASSIGN_OR_RETURN(spool.state_, ReadSpool(path));
  return spool;
}

v1::Job Spool::AsJob() const {
  v1::Job job;
  *job.mutable_spec() = state_.spec();
  *job.mutable_source() = state_.source();
  *job.mutable_create_time() = state_.plan().part().start_time();
  return job;
}

absl::Status Spool::Save() const {
  return WriteFile(path_ / kStateFile, ToJson(state_, JsonStyle::kAsTyped));
}

void Spool::FreeReserve() const { RemoveTree(path_ / kReserveFile); }

void Spool::ShowLife() const { futimens(lock_.get(), nullptr); }

void Spool::SetProcess(pid_t pid) {
  state_.set_pid(pid);
  state_.set_start_ticks(StartTicks(pid));
}

bool Spool::CommandHasEnded() const {
  if (state_.system() == ThisSystem())
    return state_.start_ticks() == 0 || StartTicks(state_.pid()) != state_.start_ticks();
  const bool was_requeued = !state_.slurm_job().empty() &&
                            state_.slurm_job() == Variable("SLURM_JOB_ID") &&
                            state_.slurm_restarts() != Variable("SLURM_RESTART_COUNT");
  return was_requeued || absl::Now() - absl::FromUnixNanos(LastActivity()) > kSilenceElsewhere;
}

int64_t Spool::LastActivity() const {
  absl::Time last = absl::UnixEpoch();
  for (const std::string& name : ListFolder(path_).value_or(std::vector<std::string>())) {
    if (struct stat file = {}; lstat((path_ / name).c_str(), &file) == 0)
      last = std::max(last, absl::TimeFromTimespec(file.st_mtim));
  }
  return absl::ToUnixNanos(last);
}

void Spool::MarkSent() const {
  for (const std::string& name : ListFolder(path_).value_or(std::vector<std::string>())) {
    if (name != kStateFile && name != kLockFile && name != "snapshots" && name != "loaded")
      RemoveTree(path_ / name);
  }
  RemoveTree(path_ / kLockFile);
}

absl::StatusOr<v1::Spool> ReadSpool(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string json, ReadFile(path / kStateFile));
  v1::Spool state;
  ABSL_RETURN_IF_ERROR(ParseJson(json, state));
  if (state.version() != 1)
    return absl::UnimplementedError(path.string() + " is of a later twinrun. Upgrade this one.");
  return state;
}

bool IsUnsent(const fs::path& spool) {
  std::error_code ignored;
  return fs::exists(spool / kLockFile, ignored);
}

std::vector<fs::path> AllSpools(const fs::path& home) {
  static const RE2 own_name(R"(\d{8}T[\d.]+-[0-9a-f]+-[0-9a-f]+)");
  std::vector<fs::path> spools;
  const fs::path folder = RealPath(home) / kSpoolsFolder;
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    if (RE2::FullMatch(name, own_name)) spools.push_back(folder / name);
  }
  return spools;
}

std::vector<fs::path> SpoolsBeside(const Spool& spool) {
  const std::string& own = spool.path().native();
  std::vector<fs::path> spools = AllSpools(spool.home());
  std::erase_if(spools, [&](const fs::path& other) {
    return other == own || !other.native().ends_with(own.substr(own.size() - kFolderTagSize));
  });
  return spools;
}

}  // namespace twinrun
