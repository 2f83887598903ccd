#include "tools/bench/made_up.h"

#include <cstring>
#include <random>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "platform/files.h"
#include "recorder/trace/trace_writer.h"

namespace twinrun {

MadeUpTrace MakeTrace(int steps, int rank, bool is_faulty) {
  const absl::StatusOr<TemporaryFolder> folder = TemporaryFolder::Short();
  const fs::path path = folder->path() / "trace";
  trace::Writer writer;
  CHECK_EQ(writer.Open(path, {.key = absl::StrCat("train.py, rank ", rank), .rank = rank}), 0);
  trace::Record record;
  for (int i = 0; i < kTensors; ++i) {
    const trace::Slot slot = {
        trace::Component::kParameter, 0, absl::StrCat("Net.layers.", i), "float32", {8, 8}};
    record.entries.push_back({writer.Define(slot), {}});
  }
  record.entries.push_back(
      {writer.Define({trace::Component::kLoss, trace::kSlotScalar, "loss", "float32", {}}), {}});
  MadeUpTrace made;
  std::mt19937_64 random;
  for (; record.step <= steps; ++record.step) {
    for (trace::Entry& entry : record.entries) {
      const uint64_t word = random() >> 34;
      std::memcpy(entry.value.data(), &word, sizeof word);
    }
    if (is_faulty && record.step == steps) record.entries[0].value[0] ^= 1;
    CHECK_EQ(writer.Append(record), 0);
    made.ends.push_back(fs::file_size(path));
  }
  record.step = steps;
  record.kind = trace::RecordKind::kClosing;
  CHECK_EQ(writer.Append(record), 0);
  CHECK_EQ(writer.Close(trace::EndReason::kFinished), 0);
  made.bytes = *ReadFile(path);
  made.ends.back() = made.bytes.size();
  return made;
}

v1::FinishRequest FinishOf(const v1::Lease& lease) {
  v1::FinishRequest finish;
  *finish.mutable_lease() = lease;
  v1::RunOutcome& outcome = *finish.mutable_outcome();
  outcome.set_end(v1::RunOutcome::END_EXITED);
  outcome.add_observations()->set_kind(v1::Observation::KIND_ATTACHED);
  outcome.add_observations()->set_kind(v1::Observation::KIND_TORCH_IMPORTED);
  return finish;
}

Endpoint EndpointOf(const char* address) {
  const char* token = std::getenv("TWINRUN_TOKEN");
  return {*Address::Parse(address), token == nullptr ? "" : token};
}

MadeUpWorker::MadeUpWorker(const Endpoint& server, int number, Runner run)
    : link_(*ServerLink::To(server)), run_(std::move(run)) {
  request_.set_worker(absl::StrCat("host", number, link_->id_ending()));
  request_.mutable_machine()->set_id("alike");
  request_.mutable_machine()->set_host(absl::StrCat("host", number));
  request_.set_slots(1);
  polling_ = std::thread([this] { Poll(); });
}

MadeUpWorker::~MadeUpWorker() {
  stopping_ = true;
  link_->StopPolling();
  polling_.join();
}

void MadeUpWorker::Poll() {
  std::jthread running;
  while (true) {
    const absl::StatusOr<v1::PollResponse> response = link_->Poll(request_);
    if (stopping_) return;
    CHECK_OK(response);
    for (const v1::Orders& orders : response->orders()) {
      request_.clear_held();
      if (!orders.abandon()) *request_.add_held() = orders;
    }
    for (const v1::Assignment& given : response->assignments()) {
      CHECK_EQ(given.lease().attempt(), 1) << "a lease was lost";
      *request_.add_held()->mutable_lease() = given.lease();
      running = std::jthread([this, given] { run_(*link_, given, stopping_); });
    }
  }
}

}  // namespace twinrun
