// Loads a running service, and prints JSON. The token is TWINRUN_TOKEN.
//
//   load work ADDRESS        200 made-up workers send traces while jobs are submitted
//   load fill ADDRESS JOBS   submits so many more jobs
//   load list ADDRESS...     times a listing on each in turn

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <list>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/api/client.h"
#include "tools/bench/made_up.h"

namespace twinrun {
namespace {

constexpr int kWorkers = 200;
// So that 10,000 are still queued at the end.
constexpr int kJobs = 11'000;
constexpr int kSteps = 600;
// Together a fifth more than the target, since a worker is idle between two runs.
constexpr int kStepsPerSecond = 30;
constexpr absl::Duration kMeasured = absl::Seconds(40);
constexpr absl::Duration kSubmitInterval = absl::Milliseconds(20);
constexpr char kTraceName[] = "1-1-1.trace";

// Sends a trace at the pace of a real run.
void Send(const MadeUpTrace& trace, std::atomic<int64_t>& steps, ServerLink& link,
          const v1::Assignment& assignment, const std::atomic<bool>& stopping) {
  const absl::Time start = absl::Now();
  v1::AppendRequest request;
  *request.mutable_lease() = assignment.lease();
  v1::FilePiece& piece = *request.add_pieces();
  piece.set_name(kTraceName);
  while (request.steps() < kSteps) {
    absl::SleepFor(kSendInterval);
    if (stopping) return;
    const int64_t step = std::min<int64_t>(
        kSteps, absl::ToInt64Milliseconds(absl::Now() - start) * kStepsPerSecond / 1000);
    const int64_t more = step - request.steps();
    request.set_steps(step);
    piece.set_offset(piece.offset() + std::ssize(piece.data()));
    piece.set_data(trace.bytes.substr(piece.offset(), trace.ends[step] - piece.offset()));
    CHECK_OK(link.Append(request));
    steps += more;
  }
  v1::FinishRequest finish = FinishOf(assignment.lease());
  finish.mutable_outcome()->add_traces(kTraceName);
  CHECK_OK(link.Finish(finish));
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
  const MadeUpTrace trace = MakeTrace(kSteps);
  std::atomic<int64_t> steps = 0;
  std::list<MadeUpWorker> workers;
  // Over a run's length, so that their runs do not all end at once.
  for (int i = 0; i < kWorkers; ++i) {
    workers.emplace_back(server, i, std::bind_front(Send, std::cref(trace), std::ref(steps)));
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
