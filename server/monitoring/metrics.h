// The server's Prometheus metrics. docs/service.md lists them.

#ifndef SERVER_MONITORING_METRICS_H_
#define SERVER_MONITORING_METRICS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "server/scheduling/scheduler.h"

namespace twinrun {

// Thread-safe. No label holds text from a caller.
class Metrics {
 public:
  // The server's present state, from which the gauges are computed at each scrape.
  struct Present {
    absl::Time now;
    Scheduler::Totals totals;
    std::vector<Scheduler::Worker> workers;
    int64_t suspect_devices = 0;
    int64_t free_bytes = 0;
    int64_t dropped_lines = 0;
  };

  Metrics();
  ~Metrics();

  void Note(const JobChange& change);
  // `method` is as in gRPC's path: "/twinrun.v1.JobService/GetJob".
  void NoteCall(std::string_view method, absl::StatusCode code, absl::Duration time);
  void NoteTransaction(std::string_view kind, absl::Duration time);
  void NoteReceived(int64_t bytes);

  // Returns all metrics in Prometheus's text format.
  std::string Scrape(const Present& present);

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace twinrun

#endif  // SERVER_MONITORING_METRICS_H_
