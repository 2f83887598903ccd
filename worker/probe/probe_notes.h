// Gathers what a run's processes report through its notes file, and what the worker sees of them.

#ifndef WORKER_PROBE_PROBE_NOTES_H_
#define WORKER_PROBE_PROBE_NOTES_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/files.h"
#include "twinrun/v1/probe.pb.h"
#include "worker/probe/host_logs.h"
#include "worker/supervisor/process_tree.h"

namespace twinrun {

// A note that cannot be read counts as a fault. `outcome` must outlive this. Not thread-safe.
class ProbeNotes {
 public:
  // Observations and parts of the fingerprint are added to `outcome`. Paths below `run_folder`
  // are made relative to it.
  ProbeNotes(const fs::path& probe_folder, const fs::path& run_folder, v1::RunOutcome& outcome);

  // Reads what has been written since the last call.
  void Read();

  // Calls Read, and looks for processes of the run that have a framework loaded but no probe.
  void Inspect(const std::vector<Descendant>& processes);
  // Call this when the run is over. It notes what Inspect found, and completes the fingerprint.
  void Conclude();

  void Observe(v1::Observation::Kind kind, std::string_view subject, std::string_view detail = "");
  void Observe(v1::Observation observation);

  // Call this before the worker kills the run's processes, so that their deaths are not failures.
  void ExpectDeaths();

  // A Python that the run used, if possible one with a framework. Empty if it used none.
  const std::string& python() const { return python_; }

  // Whether the probe is in that process.
  bool IsAttached(pid_t pid) const { return probes_.contains({0, pid}); }
  // The size of the largest distributed run that a process has joined.
  int ranks() const { return ranks_; }

 private:
  // A process's host, numbered as by HostLogs, and its id there.
  using ProcessKey = std::pair<int, pid_t>;

  void Parse(int host, std::string_view line);
  void Greet(ProcessKey process, const v1::ProbeHello& hello);
  void NoteEnd(ProcessKey process, int status);
  void ObserveIn(ProcessKey process, v1::Observation observation);

  HostLogs notes_;
  std::string folder_prefix_;
  v1::RunOutcome& outcome_;
  std::map<ProcessKey, v1::ProbeHello> probes_;
  int ranks_ = 0;
  // The script of each process whose failure would spoil the run.
  std::map<ProcessKey, std::string> could_train_;
  bool deaths_expected_ = false;
  std::string python_;
  // The fingerprint and the probe of the processes that have each role.
  std::map<v1::ProbeNote::Role, v1::RunOutcome> described_;
  std::set<pid_t> suspects_;
  // The command line of each process that has a framework loaded but no probe.
  std::map<ProcessKey, std::string> unattached_;
  std::set<std::string> seen_;
  std::map<int, int> counts_;
};

}  // namespace twinrun

#endif  // WORKER_PROBE_PROBE_NOTES_H_
