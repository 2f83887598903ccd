#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "platform/net/rpc.h"
#include "platform/node_files.h"
#include "recorder/trace/trace_format.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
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
    const Scheduler::Options& options = core_.scheduler.options();
    const absl::Time deadline = options.now() + std::min(options.lease / 3, absl::Seconds(10));
    core_.waiters.Add([=, this, heard = false, news = int64_t{-1}](bool closing) mutable {
      absl::StatusOr<v1::PollResponse> answer =
          absl::UnavailableError("the server is shutting down");
      const bool in_time = core_.scheduler.options().now() < deadline;
      if (heard && context->IsCancelled()) core_.scheduler.MissWorker(request->worker());
      if (!closing && !context->IsCancelled()) {
        if (!core_.scheduler.HasNews(request->worker(), news) && heard && in_time) return false;
        answer = Instruct(Credentials::Of(*context), *request, std::exchange(heard, true));
      }
      if (answer.ok()) {
        // A worker with no slots and no runs is about to leave, so its poll is answered at once.
        const bool leaving = request->slots() == 0 && request->held().empty();
        if (answer->ByteSizeLong() == 0 && !leaving && in_time) return false;
        *response = std::move(*answer);
      }
      reactor->Finish(ToGrpc(answer.status()));
      return true;
    });
    return reactor;
  }

  grpc::Status GetSnapshot(ServerContext* context, const v1::GetSnapshotRequest* request,
                           v1::GetSnapshotResponse* response) override {
    return As(v1::ROLE_WORKER, core_, context, [&](const Caller&) {
      return Reply(HeldSnapshot(*context, request->lease()), response->mutable_snapshot());
    });
  }

  grpc::Status GetChunks(ServerContext* context, const v1::GetChunksRequest* request,
                         v1::GetChunksResponse* response) override {
    return As(v1::ROLE_WORKER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, HeldSnapshot(*context, request->lease()));
      absl::flat_hash_set<std::string_view> own;
      for (const v1::SnapshotEntry& entry : snapshot.entries())
        own.insert(entry.chunks().begin(), entry.chunks().end());
      return core_.store.Read([&](Tables& tables) -> absl::Status {
        size_t size = 0;
        for (int i = 0; i < request->sha256_size() && size < kBatchSize; ++i) {
          if (!own.contains(request->sha256(i)))
            return absl::PermissionDeniedError("that chunk is not in the run's snapshot");
          ABSL_ASSIGN_OR_RETURN(*response->add_chunks(), tables.Chunk(request->sha256(i)));
          size += response->chunks(i).data().size();
        }
        return absl::OkStatus();
      });
    });
  }

  grpc::Status GetWeights(ServerContext* context, const v1::GetWeightsRequest* request,
                          v1::GetWeightsResponse* response) override {
    return As(v1::ROLE_WORKER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto run, HeldRun(*context, request->lease()));
      ABSL_ASSIGN_OR_RETURN(const v1::Job job, core_.store.Get(&Tables::Job, run->job()));
      const auto giver = std::ranges::find(job.runs(), run->plan().measure().weights_from(),
                                           [](const v1::Run& one) { return one.plan().name(); });
      if (giver == job.runs().end())
        return absl::PermissionDeniedError("the run is to get no weights");
      return Reply(core_.files.Read(*giver, trace::kWeightsFile, request->offset(), kBatchSize),
                   response->mutable_data());
    });
  }

  grpc::Status Append(ServerContext* context, const v1::AppendRequest* request,
                      v1::AppendResponse*) override {
    return As(v1::ROLE_WORKER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto run, HeldRun(*context, request->lease()));
      return AppendToRun(core_, *run, *request);
    });
  }

  grpc::Status ReportNode(ServerContext* context, const v1::ReportNodeRequest* request,
                          v1::ReportNodeResponse*) override {
    return As(v1::ROLE_WORKER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_RETURN_IF_ERROR(HeldRun(*context, request->lease()).status());
      return core_.scheduler.ReportNode(request->lease(), request->state());
    });
  }

  grpc::Status GetSharedFiles(ServerContext* context, const v1::GetSharedFilesRequest* request,
                              v1::GetSharedFilesResponse* response) override {
    return As(v1::ROLE_WORKER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto run, HeldRun(*context, request->lease()));
      if (request->offsets_size() != run->nodes_size())
        return absl::InvalidArgumentError("give one offset for each of the run's nodes");
      size_t room = kBatchSize;
      for (int node = 0; node < run->nodes_size(); ++node) {
        std::string& data = *response->add_data();
        if (node == request->lease().node() || room == 0) continue;
        ABSL_ASSIGN_OR_RETURN(data, core_.files.Read(*run, NodePrefix(node) + kSharedFiles,
                                                     request->offsets(node), room));
        room -= data.size();
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Finish(ServerContext* context, const v1::FinishRequest* request,
                      v1::FinishResponse*) override {
    return As(v1::ROLE_WORKER, core_, context, [&](const Caller&) -> absl::Status {
      ABSL_RETURN_IF_ERROR(HeldRun(*context, request->lease()).status());
      return core_.scheduler.Finish(request->lease(), request->outcome(), request->steps());
    });
  }

 private:
  static bool IsWorker(const Credentials& credentials, const std::string& id) {
    return !credentials.worker_secret.empty() &&
           id.ends_with(WorkerIdEnding(credentials.worker_secret));
  }

  // The token is checked each time, so that a poll which is waiting gets no run once it is revoked.
  absl::StatusOr<v1::PollResponse> Instruct(const Credentials& credentials,
                                            const v1::PollRequest& request, bool heard) const {
    ABSL_RETURN_IF_ERROR(core_.access.Admit(credentials.token, v1::ROLE_WORKER).status());
    if (!IsWorker(credentials, request.worker())) {
      return absl::InvalidArgumentError("a worker's id must end as its header twinrun-worker says");
    }
    if (!heard) ABSL_RETURN_IF_ERROR(core_.scheduler.Hear(request));
    return core_.scheduler.Instruct(request);
  }

  absl::StatusOr<std::shared_ptr<const v1::Run>> HeldRun(const ServerContext& context,
                                                         const v1::Lease& lease) const {
    ABSL_ASSIGN_OR_RETURN(auto run, core_.scheduler.HeldRun(lease));
    const std::string& holder =
        run->nodes().empty() ? run->worker() : run->nodes(lease.node()).worker();
    if (IsWorker(Credentials::Of(context), holder)) return run;
    return absl::PermissionDeniedError(absl::StrCat("another worker holds run ", run->id()));
  }

  absl::StatusOr<v1::Snapshot> HeldSnapshot(const ServerContext& context,
                                            const v1::Lease& lease) const {
    ABSL_ASSIGN_OR_RETURN(const auto run, HeldRun(context, lease));
    ABSL_ASSIGN_OR_RETURN(const v1::Job job, core_.store.Get(&Tables::Job, run->job()));
    const v1::RunPlan& plan = run->plan();
    return core_.store.Get(&Tables::Snapshot, plan.has_rewind() ? plan.rewind().snapshot()
                                              : plan.has_code() ? plan.code().snapshot()
                                                                : job.source().snapshot());
  }

  Core core_;
};

}  // namespace

absl::Status AppendToRun(const Core& core, const v1::Run& run, const v1::AppendRequest& request) {
  for (const v1::FilePiece& piece : request.pieces()) {
    // No node can write to another's files, whatever it calls its own.
    if (WithoutNodePrefix(piece.name()) != piece.name())
      return absl::InvalidArgumentError("the server puts the node into a file's name itself");
    const std::string name = NodePrefix(request.lease().node()) + piece.name();
    ABSL_RETURN_IF_ERROR(core.files.Append(run, name, piece.offset(), piece.data()));
    core.metrics.NoteReceived(std::ssize(piece.data()));
  }
  return core.scheduler.Progress(request.lease(), request.steps());
}

std::unique_ptr<grpc::Service> MakeWorkerService(const Core& core) {
  return std::make_unique<WorkerService>(core);
}

}  // namespace twinrun
