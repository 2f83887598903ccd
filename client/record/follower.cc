#include "client/record/follower.h"

#include <sys/resource.h>

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "audit/job/secrets.h"
#include "audit/verdict/observations.h"
#include "client/record/left_parts.h"
#include "client/record/part_sender.h"
#include "client/snapshot/snapshot.h"
#include "platform/clock.h"
#include "platform/text.h"
#include "worker/probe/installation.h"
#include "worker/record/part_watch.h"

namespace twinrun {
namespace {

using absl::StrCat;

// Until the first step it looks more often, since a checkpoint must be copied before the script
// overwrites it.
constexpr absl::Duration kFirstLooks = absl::Milliseconds(50);
constexpr absl::Duration kLooks = absl::Milliseconds(500);
constexpr absl::Duration kSendInterval = absl::Seconds(2);
constexpr absl::Duration kRetryInterval = absl::Seconds(10);
constexpr int kNiceness = 10;

// A folder that cannot be stored leaves a record that cannot be rechecked, but still a record.
v1::Snapshot StoreFolder(const RecordRequest& request, Spool& spool) {
  v1::Spool& state = spool.state();
  int batches = 0;
  const auto keep = [&](const v1::PutChunksRequest& chunks) -> absl::Status {
    ABSL_RETURN_IF_ERROR(MakeFolders(spool.path() / kChunksFolder));
    return WriteFile(spool.path() / kChunksFolder / StrCat(++batches), chunks.SerializeAsString());
  };
  std::vector<fs::path> own = request.own_files;
  own.push_back(spool.home());
  absl::StatusOr<TakenSnapshot> taken =
      TakeSnapshot(".", own, /*is_local=*/true, *state.mutable_spec(), keep);
  if (taken.ok()) {
    *state.mutable_source() = std::move(taken->source);
    return std::move(taken->snapshot);
  }
  RemoveTree(spool.path() / kChunksFolder);
  state.mutable_source()->set_origin(ValidUtf8(RealPath(".").native()));
  state.mutable_log()->add_gaps(
      ValidUtf8(StrCat("its code is not stored: ", taken.status().message())));
  return {};
}

// `links` gets a folder if the installation's own path cannot stand in a list such as LD_PRELOAD.
absl::StatusOr<Environment> Prepare(const RecordRequest& request, Spool& spool,
                                    std::optional<TemporaryFolder>& links) {
  ABSL_ASSIGN_OR_RETURN(fs::path library, FindInstallation());
  if (library.native().find_first_of(": ") != std::string::npos) {
    ABSL_ASSIGN_OR_RETURN(TemporaryFolder made, TemporaryFolder::Short());
    const fs::path link = links.emplace(std::move(made)).path() / "lib";
    ABSL_RETURN_IF_ERROR(MakeLink(std::exchange(library, link), link));
  }
  v1::Spool& state = spool.state();
  *state.mutable_spec() = request.spec;
  TakeSecrets(*state.mutable_spec());
  state.set_server(request.server);
  state.mutable_plan()->set_seed(request.spec.seed());
  state.mutable_plan()->set_level(request.spec.level());
  for (const v1::Setting setting : AllSettings()) {
    if (request.spec.enforce()) state.mutable_plan()->add_settings(setting);
  }
  // The files of a part that was cut off must get their digests before this one overwrites them.
  SealLeftParts(SpoolsBeside(spool));
  return PreparePart(spool, StoreFolder(request, spool), library);
}

class Follower {
 public:
  Follower(const RecordRequest& request, Spool& spool, Waiter& waiter)
      : request_(request),
        spool_(spool),
        waiter_(waiter),
        watch_(spool, SecretsOf(request.spec)),
        sender_(spool, watch_.output()) {}

  void Follow() {
    while (!waiter_.status() && !(waiter_.is_gone() && spool_.CommandHasEnded())) {
      watch_.Look();
      if (watch_.is_placed() && SteadyTime() >= next_send_) {
        const absl::Status status = Send();
        next_send_ = SteadyTime() + (status.ok() ? kSendInterval : kRetryInterval);
        if (absl::IsAborted(status)) next_send_ = absl::InfiniteDuration();
      }
      waiter_.Wait(watch_.is_placed() ? kLooks : kFirstLooks);
    }
  }

  // Returns the note to end with.
  std::string Finish() {
    absl::StatusOr<v1::Job> job = absl::UnknownError("");
    absl::Status status = watch_.Seal(waiter_.status(), /*is_late=*/false);
    if (status.ok()) status = Connect();
    if (status.ok()) status = (job = sender_.Finish(*client_)).status();
    if (absl::IsAborted(status)) return StrCat("the record was dropped: ", status.message());
    if (!status.ok()) {
      return StrCat("the record is not stored yet (", status.message(), "). It is kept in ",
                    spool_.path().string(), ", and the next twinrun command stores it");
    }
    const v1::Report report = client_->Report(job->id()).value_or(v1::Report());
    for (const std::string& gap : report.record().gaps()) waiter_.Tell("gap: " + gap);
    return StrCat("job ", job->id(), ": ", job->headline(),
                  report.record().steps() > 0 ? ". Next: twinrun recheck " + job->id() : "");
  }

 private:
  absl::Status Connect() {
    if (!client_) {
      ABSL_ASSIGN_OR_RETURN(client_, request_.connect());
    }
    if (spool_.state().job().empty()) SendLeftParts(*client_, spool_.home(), request_.server);
    return absl::OkStatus();
  }

  absl::Status Send() {
    ABSL_RETURN_IF_ERROR(Connect());
    return sender_.Send(*client_);
  }

  const RecordRequest& request_;
  Spool& spool_;
  Waiter& waiter_;
  PartWatch watch_;
  PartSender sender_;
  std::shared_ptr<Client> client_;
  absl::Duration next_send_;
};

}  // namespace

void FollowCommand(const RecordRequest& request, Waiter& waiter) {
  absl::StatusOr<Spool> spool =
      request.home.ok() ? Spool::Make(*request.home, RealPath(".")) : request.home.status();
  if (!spool.ok()) return waiter.Tell(spool.status().message());
  std::optional<TemporaryFolder> links;
  const absl::StatusOr<Environment> variables = Prepare(request, *spool, links);
  const std::optional<pid_t> pid = variables.ok() ? waiter.Start(*variables) : std::nullopt;
  if (!pid) {
    RemoveTree(spool->path());
    return waiter.Tell(variables.status().message());
  }
  spool->SetProcess(*pid);
  spool->Save().IgnoreError();
  // The training comes first, whenever both want a core.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + kNiceness);
  Follower follower(request, *spool, waiter);
  follower.Follow();
  if (waiter.failed_to_start()) RemoveTree(spool->path());
  waiter.Tell(waiter.failed_to_start() ? "" : follower.Finish());
}

}  // namespace twinrun
