// Has a running service take in and compare twins of many ranks, and prints JSON.
//
//   ranks ADDRESS RANKS
//
// Each made-up worker is a node of 8 ranks. One job is IDENTICAL. In a second, the last rank's last
// step differs, which the report must name.

#include <cstdio>
#include <list>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/api/client.h"
#include "tools/bench/made_up.h"

namespace twinrun {
namespace {

constexpr int kRanksOfANode = 8;
constexpr int kStepsOfARank = 100;
constexpr int kStepsOfAPiece = 10;

struct Traces {
  std::vector<MadeUpTrace> of_ranks;
  MadeUpTrace faulty;
};

void Reach(ServerLink& link, const v1::Lease& lease, v1::NodeState::Stage stage) {
  v1::ReportNodeRequest request;
  *request.mutable_lease() = lease;
  request.mutable_state()->set_stage(stage);
  CHECK_OK(link.ReportNode(request));
}

void RunNode(const Traces& traces, ServerLink& link, const v1::Assignment& assignment,
             const std::atomic<bool>&) {
  const int first = assignment.lease().node() * kRanksOfANode;
  const auto last_of_all = std::ssize(traces.of_ranks) - 1;
  const bool has_fault =
      assignment.job().spec().name() == "faulty" && assignment.plan().name() == "twin-2";
  const auto name_of = [](int rank) { return absl::StrCat("1-", rank, "-1.trace"); };
  Reach(link, assignment.lease(), v1::NodeState::STAGE_READY);
  for (int step = 0; step < kStepsOfARank; step += kStepsOfAPiece) {
    v1::AppendRequest request;
    *request.mutable_lease() = assignment.lease();
    request.set_steps(step + kStepsOfAPiece);
    for (int rank = first; rank < first + kRanksOfANode; ++rank) {
      const MadeUpTrace& trace =
          has_fault && rank == last_of_all ? traces.faulty : traces.of_ranks[rank];
      const size_t from = step == 0 ? 0 : trace.ends[step];
      v1::FilePiece& piece = *request.add_pieces();
      piece.set_name(name_of(rank));
      piece.set_offset(static_cast<int64_t>(from));
      piece.set_data(trace.bytes.substr(from, trace.ends[step + kStepsOfAPiece] - from));
    }
    CHECK_OK(link.Append(request));
  }
  Reach(link, assignment.lease(), v1::NodeState::STAGE_DONE);
  v1::FinishRequest finish = FinishOf(assignment.lease());
  for (int rank = first; rank < first + kRanksOfANode; ++rank) {
    finish.mutable_outcome()->add_traces(name_of(rank));
    v1::Observation& seen = *finish.mutable_outcome()->add_observations();
    seen.set_kind(v1::Observation::KIND_RANK);
    seen.set_subject(absl::StrCat(rank));
    seen.set_detail(absl::StrCat(traces.of_ranks.size()));
    seen.set_node(assignment.lease().node());
  }
  CHECK_OK(link.Finish(finish));
}

v1::Report Audit(Client& client, int nodes, const char* name) {
  v1::JobSpec spec;
  spec.add_command("train.py");
  spec.set_name(name);
  spec.set_nodes(nodes);
  spec.set_as_is(true);
  spec.set_to_end(true);
  spec.set_no_explain(true);
  const std::string id = client.Submit(spec, {})->id();
  while (!client.Job(id)->has_end_time()) absl::SleepFor(absl::Milliseconds(100));
  return *client.Report(id);
}

void Measure(const Endpoint& server, int ranks) {
  Traces traces = {{}, MakeTrace(kStepsOfARank, ranks - 1, /*is_faulty=*/true)};
  for (int rank = 0; rank < ranks; ++rank)
    traces.of_ranks.push_back(MakeTrace(kStepsOfARank, rank));
  const int nodes = ranks / kRanksOfANode;
  std::list<MadeUpWorker> workers;
  for (int i = 0; i < nodes; ++i)
    workers.emplace_back(server, i, std::bind_front(RunNode, std::cref(traces)));
  const auto client = *Client::Connect(server);
  while (client->Workers()->workers_size() < nodes) absl::SleepFor(absl::Milliseconds(100));

  const absl::Time start = absl::Now();
  const v1::Report same = Audit(*client, nodes, "sound");
  CHECK(same.verdict() == v1::IDENTICAL && same.coverage().ranks() == ranks) << same.headline();
  const v1::Report other = Audit(*client, nodes, "faulty");
  const v1::Divergence& found = other.divergence();
  CHECK(found.rank() == ranks - 1 && found.node() == nodes - 1 && found.step() == kStepsOfARank)
      << other.headline();
  std::printf(R"({"seconds": %f, "steps": %d, "bytes": %zu})",
              absl::ToDoubleSeconds(absl::Now() - start), 4 * ranks * kStepsOfARank,
              traces.faulty.bytes.size() * ranks * 4);
}

}  // namespace
}  // namespace twinrun

int main(int argc, char** argv) {
  CHECK_EQ(argc, 3) << "Usage: ranks ADDRESS RANKS";
  twinrun::Measure(twinrun::EndpointOf(argv[1]), std::stoi(argv[2]));
}
