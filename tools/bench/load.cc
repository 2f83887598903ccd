// Loads a running service, and prints JSON. The token is TWINRUN_TOKEN.
//
//   load work ADDRESS        200 made-up workers send traces while jobs are submitted
//   load fill ADDRESS JOBS   submits so many more jobs
//   load list ADDRESS...     times a listing on each in turn

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <list>
#include <random>
#include <thread>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "client/api/client.h"
#include "recorder/trace/trace_writer.h"
#include "worker/output/server_link.h"

namespace twinrun {
namespace {

constexpr int kWorkers = 200;
// So that 10,000 are still queued at the end.
constexpr int kJobs = 11'000;
constexpr int kTensors = 250;
constexpr int kSteps = 600;
// Together a fifth more than the target, since a worker is idle between two runs.
constexpr int kStepsPerSecond = 30;
// As a real worker's.
constexpr absl::Duration kSendInterval = absl::Milliseconds(250);
constexpr absl::Duration kMeasured = absl::Seconds(40);
constexpr absl::Duration kSubmitInterval = absl::Milliseconds(20);
constexpr char kTraceName[] = "1-1-1.trace";

struct Trace {
  std::string bytes;
  // Of each step, and then of the file.
  std::vector<size_t> ends;
};

Trace MakeTrace() {
  const absl::StatusOr<TemporaryFolder> folder = TemporaryFolder::Short();
  const fs::path path = folder->path() / kTraceName;
  trace::Writer writer;
  CHECK_EQ(writer.Open(path, {.key = "train.py"}), 0);
  trace::Record record;
  for (int i = 0; i < kTensors; ++i) {
    const trace::Slot slot = {
        trace::Component::kParameter, 0, absl::StrCat("Net.layers.", i), "float32", {8, 8}};
    record.entries.push_back({writer.Define(slot), {}});
  }
  record.entries.push_back(
      {writer.Define({trace::Component::kLoss, trace::kSlotScalar, "loss", "float32", {}}), {}});
  Trace made;
  std::mt19937_64 random;
  for (; record.step <= kSteps; ++record.step) {
    for (trace::Entry& entry : record.entries) {
      const uint64_t word = random() >> 34;
      std::memcpy(entry.value.data(), &word, sizeof word);
    }
    CHECK_EQ(writer.Append(record), 0);
    made.ends.push_back(fs::file_size(path));
  }
  record.step = kSteps;
  record.kind = trace::RecordKind::kClosing;
  CHECK_EQ(writer.Append(record), 0);
  CHECK_EQ(writer.Close(trace::EndReason::kFinished), 0);
  made.bytes = *ReadFile(path);
  made.ends.back() = made.bytes.size();
  return made;
}

// Polls and sends as a real one does, on a connection of its own.
class MadeUpWorker {
 public:
  MadeUpWorker(const Endpoint& server, int number, const Trace& trace, std::atomic<int64_t>& steps)
      : link_(*ServerLink::To(server)), trace_(trace), steps_(steps) {
    request_.set_worker(absl::StrCat("host", number, link_->id_ending()));
    request_.mutable_machine()->set_id("alike");
    request_.mutable_machine()->set_host(absl::StrCat("host", number));
    request_.set_slots(1);
    polling_ = std::thread([this] { Poll(); });
  }

  ~MadeUpWorker() { polling_.join(); }

  void Stop() {
    stopping_ = true;
    link_->StopPolling();
  }

 private:
  void Poll() {
    std::jthread running;
    while (true) {
      const absl::StatusOr<v1::PollResponse> response = link_->Poll(request_);
      if (stopping_) return;
      CHECK_OK(response);
      for (const v1::Orders& orders : response->orders()) {
        if (orders.abandon()) request_.clear_held();
      }
      for (const v1::Assignment& given : response->assignments()) {
        CHECK_EQ(given.lease().attempt(), 1) << "a lease was lost";
        *request_.add_held()->mutable_lease() = given.lease();
        running = std::jthread([this, lease = given.lease()] { Run(lease); });
      }
    }
  }

  void Run(const v1::Lease& lease) {
    const absl::Time start = absl::Now();
    v1::AppendRequest request;
    *request.mutable_lease() = lease;
    v1::FilePiece& piece = *request.add_pieces();
    piece.set_name(kTraceName);
    while (request.steps() < kSteps) {
      absl::SleepFor(kSendInterval);
      if (stopping_) return;
      const int64_t step = std::min<int64_t>(
          kSteps, absl::ToInt64Milliseconds(absl::Now() - start) * kStepsPerSecond / 1000);
      const int64_t more = step - request.steps();
      request.set_steps(step);
      piece.set_offset(piece.offset() + std::ssize(piece.data()));
      piece.set_data(trace_.bytes.substr(piece.offset(), trace_.ends[step] - piece.offset()));
      CHECK_OK(link_->Append(request));
      steps_ += more;
    }
    v1::FinishRequest finish;
    *finish.mutable_lease() = lease;
    v1::RunOutcome& outcome = *finish.mutable_outcome();
    outcome.set_end(v1::RunOutcome::END_EXITED);
    outcome.add_traces(kTraceName);
    outcome.add_observations()->set_kind(v1::Observation::KIND_ATTACHED);
    outcome.add_observations()->set_kind(v1::Observation::KIND_TORCH_IMPORTED);
    CHECK_OK(link_->Finish(finish));
  }

  std::unique_ptr<ServerLink> link_;
  const Trace& trace_;
  std::atomic<int64_t>& steps_;
  v1::PollRequest request_;
  std::atomic<bool> stopping_ = false;
  std::thread polling_;
};

Endpoint EndpointOf(const char* address) {
  const char* token = std::getenv("TWINRUN_TOKEN");
  return {*Address::Parse(address), token == nullptr ? "" : token};
}

double Milliseconds(absl::FunctionRef<absl::Status()> call) {
  const absl::Time start = absl::Now();
  CHECK_OK(call());
  return absl::ToDoubleMilliseconds(absl::Now() - start);
}

double Submit(Client& client) {
  v1::JobSpec spec;
  for (const char* word : {"python", "train.py", "--epochs", "2"}) spec.add_command(word);
  return Milliseconds([&] { return client.Submit(spec, {}).status(); });
}

void Fill(const Endpoint& server, int jobs) {
  const auto client = *Client::Connect(server);
  for (int i = 0; i < jobs; ++i) Submit(*client);
}

void Work(const Endpoint& server) {
  Fill(server, kJobs);
  const Trace trace = MakeTrace();
  std::atomic<int64_t> steps = 0;
  std::list<MadeUpWorker> workers;
  // Over a run's length, so that their runs do not all end at once.
  for (int i = 0; i < kWorkers; ++i) {
    workers.emplace_back(server, i, trace, steps);
    absl::SleepFor(absl::Seconds(kSteps / kStepsPerSecond) / kWorkers);
  }
  const auto client = *Client::Connect(server);
  std::vector<double> submits;
  const absl::Time start = absl::Now();
  const int64_t steps_before = steps;
  // A slow answer delays the next calls, and that wait counts as theirs.
  for (absl::Time due = start; due < start + kMeasured; due += kSubmitInterval) {
    absl::SleepFor(due - absl::Now());
    Submit(*client);
    submits.push_back(absl::ToDoubleMilliseconds(absl::Now() - due));
  }
  const double rate =
      static_cast<double>(steps - steps_before) / absl::ToDoubleSeconds(absl::Now() - start);
  std::printf(R"({"submits": [%s], "steps_per_second": %f, "workers": %d})",
              absl::StrJoin(submits, ", ").c_str(), rate, client->Workers()->workers_size());
  for (MadeUpWorker& worker : workers) worker.Stop();
}

void List(const std::vector<const char*>& addresses) {
  constexpr int kRounds = 1000;
  constexpr int kListed = 100;
  std::vector<std::unique_ptr<Client>> clients;
  clients.reserve(addresses.size());
  for (const char* address : addresses) clients.push_back(*Client::Connect(EndpointOf(address)));
  std::vector<std::string> rounds;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<double> times;
    times.reserve(clients.size());
    for (const auto& client : clients)
      times.push_back(Milliseconds([&] { return client->Jobs(kListed, {}).status(); }));
    rounds.push_back(absl::StrCat("[", absl::StrJoin(times, ", "), "]"));
  }
  std::printf("[%s]", absl::StrJoin(rounds, ", ").c_str());
}

}  // namespace
}  // namespace twinrun

int main(int argc, char** argv) {
  CHECK_GE(argc, 3) << "Usage: load work|fill|list ADDRESS...";
  const std::string_view part = argv[1];
  if (part == "work") twinrun::Work(twinrun::EndpointOf(argv[2]));
  if (part == "fill") twinrun::Fill(twinrun::EndpointOf(argv[2]), std::stoi(argv[argc - 1]));
  if (part == "list") twinrun::List({argv + 2, argv + argc});
}
