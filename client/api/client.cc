#include "client/api/client.h"

#include <grpcpp/channel.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "platform/crypto/random_id.h"
#include "platform/net/rpc.h"
#include "platform/text.h"
#include "twinrun/v1/admin_service.grpc.pb.h"
#include "twinrun/v1/evidence_service.grpc.pb.h"
#include "twinrun/v1/job_service.grpc.pb.h"

namespace twinrun {
namespace {

using Stub = v1::JobService::Stub;
using AdminStub = v1::AdminService::Stub;
using EvidenceStub = v1::EvidenceService::Stub;

constexpr absl::Duration kTimeout = absl::Minutes(2);
// The timeout of calls that delete many files.
constexpr absl::Duration kLongTimeout = absl::Hours(2);
// How long Watch waits for a server that has stopped answering to come back.
constexpr absl::Duration kRestartTime = absl::Minutes(2);

absl::Status NoServer(const Address& address, const absl::Status& cause) {
  if (address.tls) {
    return absl::UnavailableError(absl::StrCat(
        "cannot reach ", address.Text(),
        ". If a private authority signed its certificate, pass --ca. (", cause.message(), ")"));
  }
  return absl::UnavailableError(absl::StrCat(
      "no server answers at ", address.Text(),
      ". Start one with `twinrun serve`, or write https:// if it uses TLS, or drop --server and "
      "TWINRUN_SERVER to run here."));
}

template <typename Request>
Request About(const std::string& job) {
  Request request;
  request.set_job(ValidUtf8(job));
  return request;
}

class GrpcClient final : public Client {
 public:
  GrpcClient(Address address, Connection connection)
      : address_(std::move(address)),
        connection_(std::move(connection)),
        stubs_(connection_.channel(), connection_.channel(), connection_.channel()) {}

  absl::StatusOr<v1::FindMissingChunksResponse> FindMissingChunks(
      const v1::FindMissingChunksRequest& request) override {
    return Call(&Stub::FindMissingChunks, request);
  }

  absl::Status PutChunks(const v1::PutChunksRequest& request) override {
    return Call(&Stub::PutChunks, request).status();
  }

  absl::StatusOr<std::string> PutSnapshot(const v1::Snapshot& snapshot) override {
    v1::PutSnapshotRequest request;
    *request.mutable_snapshot() = snapshot;
    ABSL_ASSIGN_OR_RETURN(const auto response, Call(&Stub::PutSnapshot, request));
    return response.id();
  }

  absl::StatusOr<v1::Job> Submit(const v1::JobSpec& spec, const v1::Source& source) override {
    v1::SubmitJobRequest request;
    *request.mutable_spec() = spec;
    *request.mutable_source() = source;
    ABSL_ASSIGN_OR_RETURN(const auto response, CallOnce(&Stub::SubmitJob, request));
    return response.job();
  }

  absl::StatusOr<v1::Job> Job(const std::string& job) override {
    ABSL_ASSIGN_OR_RETURN(const auto response, Call(&Stub::GetJob, About<v1::GetJobRequest>(job)));
    return response.job();
  }

  absl::StatusOr<std::vector<v1::Job>> Jobs(int limit, v1::ListJobsRequest request) override {
    std::vector<v1::Job> jobs;
    do {
      request.set_page_size(limit - static_cast<int>(jobs.size()));
      ABSL_ASSIGN_OR_RETURN(const auto page, Call(&Stub::ListJobs, request));
      jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty() && std::ssize(jobs) < limit);
    return jobs;
  }

  absl::StatusOr<v1::Job> Watch(const std::string& job,
                                absl::FunctionRef<void(const v1::Job&)> changed) override {
    v1::WatchJobResponse response;
    for (absl::Time give_up = absl::InfinitePast();; absl::SleepFor(absl::Milliseconds(200))) {
      grpc::ClientContext context;
      connection_.Prepare(context, absl::InfiniteDuration());
      const auto stream =
          std::get<Stub>(stubs_).WatchJob(&context, About<v1::WatchJobRequest>(job));
      bool heard = false;
      for (; stream->Read(&response); heard = true) changed(response.job());
      absl::Status status = FromGrpc(stream->Finish());
      if (HasEnded(response.job())) return response.job();
      if (!status.ok() && !absl::IsUnavailable(status)) return status;
      if (heard) give_up = absl::Now() + kRestartTime;
      if (absl::Now() > give_up) return NoServer(address_, status);
    }
  }

  absl::StatusOr<v1::Job> Cancel(const std::string& job) override {
    ABSL_ASSIGN_OR_RETURN(const auto response,
                          Call(&Stub::CancelJob, About<v1::CancelJobRequest>(job)));
    return response.job();
  }

  absl::StatusOr<std::string> ReadLog(const v1::ReadLogRequest& request) override {
    ABSL_ASSIGN_OR_RETURN(const auto response, Call(&Stub::ReadLog, request));
    return response.data();
  }

  absl::StatusOr<v1::Report> Report(const std::string& job) override {
    ABSL_ASSIGN_OR_RETURN(const auto response,
                          Call(&Stub::GetReport, About<v1::GetReportRequest>(job)));
    return response.report();
  }

  absl::StatusOr<v1::ListWorkersResponse> Workers() override {
    return Call(&Stub::ListWorkers, v1::ListWorkersRequest());
  }

  absl::StatusOr<v1::Job> AddSeeds(const std::string& job, int seeds,
                                   const std::map<std::string, std::string>& secrets) override {
    auto request = About<v1::AddSeedsRequest>(job);
    request.set_seeds(seeds);
    request.mutable_secrets()->insert(secrets.begin(), secrets.end());
    ABSL_ASSIGN_OR_RETURN(const auto response, CallOnce(&Stub::AddSeeds, request));
    return response.job();
  }

  absl::StatusOr<v1::Report> CompareRuns(const v1::CompareRunsRequest& request) override {
    ABSL_ASSIGN_OR_RETURN(const auto response, Call(&Stub::CompareRuns, request));
    return response.report();
  }

  absl::StatusOr<v1::GetHistoryResponse> History(const std::string& job) override {
    return Call(&Stub::GetHistory, About<v1::GetHistoryRequest>(job));
  }

  absl::StatusOr<v1::ReadScalarsResponse> ReadScalars(
      const v1::ReadScalarsRequest& request) override {
    return Call(&Stub::ReadScalars, request);
  }

  absl::StatusOr<v1::StartPartResponse> StartPart(const v1::StartPartRequest& request) override {
    return Call(&Stub::StartPart, request);
  }

  absl::Status AppendPart(const v1::AppendPartRequest& request) override {
    return Call(&Stub::AppendPart, request).status();
  }

  absl::StatusOr<v1::Job> Recheck(const v1::RecheckJobRequest& request) override {
    ABSL_ASSIGN_OR_RETURN(const auto response, CallOnce(&Stub::RecheckJob, request));
    return response.job();
  }

  absl::StatusOr<v1::CreateTokenResponse> CreateToken(
      const v1::CreateTokenRequest& request) override {
    return Call(&AdminStub::CreateToken, request);
  }

  absl::StatusOr<v1::ListTokensResponse> Tokens() override {
    return Call(&AdminStub::ListTokens, v1::ListTokensRequest());
  }

  absl::Status RevokeToken(const std::string& name) override {
    v1::RevokeTokenRequest request;
    request.set_name(ValidUtf8(name));
    return Call(&AdminStub::RevokeToken, request).status();
  }

  absl::StatusOr<v1::ReadAuditLogResponse> AuditLogAfter(int64_t number) override {
    v1::ReadAuditLogRequest request;
    request.set_after(number);
    return Call(&AdminStub::ReadAuditLog, request);
  }

  absl::Status ClearSuspect(const std::string& device) override {
    v1::ClearSuspectRequest request;
    request.set_device(device);
    return Call(&AdminStub::ClearSuspect, request).status();
  }

  absl::Status DeleteJob(const std::string& job) override {
    return Call(&AdminStub::DeleteJob, About<v1::DeleteJobRequest>(job), kLongTimeout).status();
  }

  absl::StatusOr<v1::CollectGarbageResponse> CollectGarbage(
      const v1::CollectGarbageRequest& request) override {
    return Call(&AdminStub::CollectGarbage, request, kLongTimeout);
  }

  absl::Status Export(const v1::ExportJobRequest& request,
                      absl::FunctionRef<absl::Status(const v1::ExportJobResponse&)> take) override {
    grpc::ClientContext context;
    connection_.Prepare(context, absl::InfiniteDuration());
    const auto stream = std::get<EvidenceStub>(stubs_).ExportJob(&context, request);
    absl::Status taken;
    for (v1::ExportJobResponse piece; taken.ok() && stream->Read(&piece);) taken = take(piece);
    if (!taken.ok()) context.TryCancel();
    const absl::Status status = FromGrpc(stream->Finish());
    return !taken.ok() ? taken : absl::IsUnavailable(status) ? NoServer(address_, status) : status;
  }

  absl::Status RecordSignOff(const std::string& envelope) override {
    v1::RecordSignOffRequest request;
    request.set_envelope(ValidUtf8(envelope));
    return Call(&EvidenceStub::RecordSignOff, request).status();
  }

  absl::StatusOr<v1::ListKeysResponse> Keys() override {
    return Call(&EvidenceStub::ListKeys, v1::ListKeysRequest());
  }

  absl::StatusOr<v1::RotateKeyResponse> RotateKey() override {
    return Call(&EvidenceStub::RotateKey, v1::RotateKeyRequest());
  }

 private:
  // Retries once after a timeout. The request id keeps the call from taking effect twice.
  template <typename Request, typename Response>
  absl::StatusOr<Response> CallOnce(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                                 const Request&, Response*),
                                    Request request) {
    request.set_request_id(RandomId());
    absl::StatusOr<Response> response = Call(method, request);
    return absl::IsDeadlineExceeded(response.status()) ? Call(method, request) : response;
  }

  template <typename Service, typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Service::*method)(grpc::ClientContext*,
                                                                const Request&, Response*),
                                const Request& request, absl::Duration timeout = kTimeout) {
    grpc::ClientContext context;
    connection_.Prepare(context, timeout);
    Response response;
    const absl::Status status =
        FromGrpc((std::get<Service>(stubs_).*method)(&context, request, &response));
    if (status.ok()) return response;
    return absl::IsUnavailable(status) ? NoServer(address_, status) : status;
  }

  Address address_;
  Connection connection_;
  std::tuple<Stub, AdminStub, EvidenceStub> stubs_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const Endpoint& server) {
  absl::StatusOr<Connection> connection = Connection::To(server);
  if (!connection.ok()) return NoServer(server.address, connection.status());
  return std::make_unique<GrpcClient>(server.address, *std::move(connection));
}

}  // namespace twinrun
