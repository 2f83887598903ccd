// Finds workers for a run: one, or one for each of its nodes.

#ifndef SERVER_SCHEDULING_SEATING_H_
#define SERVER_SCHEDULING_SEATING_H_

#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "twinrun/v1/worker_service.pb.h"

namespace twinrun {

// The runs that a worker holds, and the GPUs that they use.
struct Load {
  int runs = 0;
  std::vector<std::string> gpus = {};
  // One of the runs has the worker to itself.
  bool exclusive = false;
  std::set<std::string> run_ids = {};

  // These do nothing if the load already has, or already lacks, the run.
  void Add(const v1::Run& run, int node = 0);
  void Remove(const v1::Run& run, int node);
};

// A connected worker. It points into the caller's data.
struct Offer {
  const v1::PollRequest* worker;
  const Load* load;
};

// What one node of a run is given.
struct Seat {
  std::string worker;
  std::string host;
  std::string machine_id;
  std::vector<v1::Gpu> gpus;
};

// What a run requires of its workers. Runs with equal needs fit on the same ones.
struct Need {
  // An empty machine id or GPU model matches any.
  struct Kind {
    std::string machine_id;
    std::string gpu_model;
    auto operator<=>(const Kind&) const = default;
  };
  // A worker's id, and the UUIDs of some of its GPUs.
  using Place = std::pair<std::string, std::vector<std::string>>;

  // One for each node.
  std::vector<Kind> kinds;
  std::optional<int> gpus;
  bool exclusive = false;
  // These two are wishes, as in RunPlan. `places` is empty, or has one for each node.
  std::vector<std::string> avoided = {};
  std::vector<Place> places = {};

  static Need Of(const v1::Job& job, const v1::RunPlan& plan);
  auto operator<=>(const Need&) const = default;

  int nodes() const { return static_cast<int>(kinds.size()); }
  // Whether any worker that fits can start the run by itself, whatever others there are.
  bool IsSimple(const v1::PollRequest& worker) const;
  // Whether that machine, once it is idle, could be one of the nodes.
  bool FitsIdle(const v1::Machine& machine) const;
  // How many GPUs the worker would give to the run.
  int GpusOn(const v1::PollRequest& worker) const;
};

// Whether the job's next run may have any kinds of machine. A run of several nodes that was lost
// may have had a mix that is gone, so it binds nothing unless another is to be compared with it.
bool IsUnbound(const v1::Job& job);

// Returns a seat for the whole run on that worker, if it has the GPUs free.
std::optional<Seat> SeatAlone(const Need& need, const Offer& offer);

struct Seating {
  // One for each node, or none if the run cannot start now.
  std::vector<Seat> seats;
  // The run could start with the first of the offers, once they have finished what they hold.
  bool waits_for_first = false;
};

// Seats all of a run's nodes or none. Its first run gets machines of one kind if there are enough
// of any. `earlier` is the workers of the job's last run, which keep their order where they can.
Seating SeatTogether(Need need, std::span<const Offer> offers,
                     const std::vector<std::string>& earlier);

// Whether these machines, once they are idle, could be all of the nodes.
bool CanSeat(const Need& need, std::span<const v1::Machine* const> machines);

}  // namespace twinrun

#endif  // SERVER_SCHEDULING_SEATING_H_
