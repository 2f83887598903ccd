#include "server/worker_service.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "platform/rpc.h"
#include "twinrun/v1/worker_service.grpc.pb.h"

namespace twinrun {
namespace {

using grpc::ServerContext;

class WorkerService final
    : public v1::WorkerService::WithCallbackMethod_Poll<v1::WorkerService::Service> {
 public:
  explicit WorkerService(const Core& core) : core_(core) {}

  grpc::ServerUnaryReactor* Poll(grpc::CallbackServerContext* context,
                                 const v1::PollRequest* request,
                                 v1::PollResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    if (const absl::Status heard = core_.scheduler.Hear(*request); !heard.ok()) {
      reactor->Finish(ToGrpc(heard));
      return reactor;
    }
    const Scheduler::Options& options = core_.scheduler.options();
    const absl::Time deadline = options.now() + std::min(options.lease / 3, absl::Seconds(10));
    core_.waiters.Add([=, this](bool closing) {
      absl::StatusOr<v1::PollResponse> answer =
          absl::UnavailableError("the server is shutting down");
      if (!closing && !context->IsCancelled()) answer = core_.scheduler.Instruct(*request);
      if (answer.ok()) {
        const bool nothing = answer->assignments().empty() && answer->orders().empty();
        if (nothing && core_.scheduler.options().now() < deadline) return false;
        *response = std::move(*answer);
      }
      reactor->Finish(ToGrpc(answer.status()));
      return true;
    });
    return reactor;
  }

  grpc::Status GetSnapshot(ServerContext*, const v1::GetSnapshotRequest* request,
                           v1::GetSnapshotResponse* response) override {
    absl::StatusOr<v1::Snapshot> snapshot = core_.store.Get(&Tables::Snapshot, request->id());
    if (snapshot.ok()) *response->mutable_snapshot() = std::move(*snapshot);
    return ToGrpc(snapshot.status());
  }

  grpc::Status GetChunks(ServerContext*, const v1::GetChunksRequest* request,
                         v1::GetChunksResponse* response) override {
    return ToGrpc(core_.store.Read([&](Tables& tables) -> absl::Status {
      size_t size = 0;
      for (int i = 0; i < request->sha256_size() && size < kBatchSize; ++i) {
        ABSL_ASSIGN_OR_RETURN(*response->add_chunks(), tables.Chunk(request->sha256(i)));
        size += response->chunks(i).data().size();
      }
      return absl::OkStatus();
    }));
  }

  grpc::Status Append(ServerContext*, const v1::AppendRequest* request,
                      v1::AppendResponse*) override {
    return ToGrpc([&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const v1::Run run, core_.scheduler.HeldRun(request->lease()));
      for (const v1::FilePiece& piece : request->pieces()) {
        ABSL_RETURN_IF_ERROR(core_.files.Append(run, piece.name(), piece.offset(), piece.data()));
      }
      return core_.scheduler.Progress(request->lease(), request->steps());
    }());
  }

  grpc::Status Finish(ServerContext*, const v1::FinishRequest* request,
                      v1::FinishResponse*) override {
    return ToGrpc(core_.scheduler.Finish(request->lease(), request->outcome()));
  }

 private:
  Core core_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeWorkerService(const Core& core) {
  return std::make_unique<WorkerService>(core);
}

}  // namespace twinrun
