#include "worker/output/server_link.h"

#include <grpcpp/channel.h>

#include "absl/status/status_macros.h"
#include "absl/synchronization/mutex.h"
#include "platform/crypto/random_id.h"
#include "platform/net/rpc.h"
#include "twinrun/v1/worker_service.grpc.pb.h"

namespace twinrun {
namespace {

using Stub = v1::WorkerService::Stub;

constexpr absl::Duration kTimeout = absl::Minutes(2);

class GrpcLink final : public ServerLink {
 public:
  GrpcLink(Connection connection, std::string id_ending)
      : connection_(std::move(connection)),
        id_ending_(std::move(id_ending)),
        stub_(connection_.channel()) {}

  const std::string& id_ending() const override { return id_ending_; }

  absl::StatusOr<v1::PollResponse> Poll(const v1::PollRequest& request) override {
    grpc::ClientContext context;
    {
      const absl::MutexLock lock(mutex_);
      if (std::exchange(interrupted_, false) || stopped_)
        return absl::CancelledError("the worker is stopping");
      polling_ = &context;
    }
    absl::StatusOr<v1::PollResponse> response = Call(&Stub::Poll, request, context);
    const absl::MutexLock lock(mutex_);
    polling_ = nullptr;
    return response;
  }

  void InterruptPoll() override {
    const absl::MutexLock lock(mutex_);
    interrupted_ = polling_ == nullptr;
    if (polling_ != nullptr) polling_->TryCancel();
  }

  void StopPolling() override {
    const absl::MutexLock lock(mutex_);
    stopped_ = true;
    if (polling_ != nullptr) polling_->TryCancel();
  }

  absl::StatusOr<v1::GetSnapshotResponse> GetSnapshot(
      const v1::GetSnapshotRequest& request) override {
    return Call(&Stub::GetSnapshot, request, grpc::ClientContext());
  }
  absl::StatusOr<v1::GetChunksResponse> GetChunks(const v1::GetChunksRequest& request) override {
    return Call(&Stub::GetChunks, request, grpc::ClientContext());
  }
  absl::StatusOr<v1::GetWeightsResponse> GetWeights(const v1::GetWeightsRequest& request) override {
    return Call(&Stub::GetWeights, request, grpc::ClientContext());
  }
  absl::Status Append(const v1::AppendRequest& request) override {
    return Call(&Stub::Append, request, grpc::ClientContext()).status();
  }
  absl::Status ReportNode(const v1::ReportNodeRequest& request) override {
    return Call(&Stub::ReportNode, request, grpc::ClientContext()).status();
  }

  absl::StatusOr<v1::GetSharedFilesResponse> GetSharedFiles(
      const v1::GetSharedFilesRequest& request) override {
    return Call(&Stub::GetSharedFiles, request, grpc::ClientContext());
  }

  absl::Status Finish(const v1::FinishRequest& request) override {
    return Call(&Stub::Finish, request, grpc::ClientContext()).status();
  }

 private:
  template <typename Request, typename Response, typename Context>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request, Context&& context) {
    connection_.Prepare(context, kTimeout);
    Response response;
    ABSL_RETURN_IF_ERROR(FromGrpc((stub_.*method)(&context, request, &response)));
    return response;
  }

  Connection connection_;
  std::string id_ending_;
  Stub stub_;
  absl::Mutex mutex_;
  grpc::ClientContext* polling_ = nullptr;
  bool interrupted_ = false;
  bool stopped_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ServerLink>> ServerLink::To(const Endpoint& server) {
  const std::string secret = RandomSecret();
  ABSL_ASSIGN_OR_RETURN(Connection connection, Connection::To(server, secret));
  return std::make_unique<GrpcLink>(std::move(connection), WorkerIdEnding(secret));
}

bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status);
}

}  // namespace twinrun
