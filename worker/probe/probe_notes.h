// Gathers what a run's processes report through its notes file, and what the worker sees of them.

#ifndef WORKER_PROBE_PROBE_NOTES_H_
#define WORKER_PROBE_PROBE_NOTES_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "platform/files.h"
#include "twinrun/v1/probe.pb.h"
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
  bool IsAttached(pid_t pid) const { return probes_.contains(pid); }

 private:
  void Parse(std::string_view line);
  void Greet(pid_t pid, const v1::ProbeHello& hello);
  void NoteEnd(pid_t pid, int status);

  fs::path path_;
  std::string folder_prefix_;
  v1::RunOutcome& outcome_;
  int64_t offset_ = 0;
  std::map<pid_t, v1::Probe> probes_;
  // The script of each process whose failure would spoil the run.
  std::map<pid_t, std::string> could_train_;
  bool deaths_expected_ = false;
  std::string python_;
  // The fingerprint and the probe of the processes that have each role.
  std::map<v1::ProbeNote::Role, v1::RunOutcome> described_;
  std::set<pid_t> suspects_;
  // The command line of each process that has a framework loaded but no probe.
  std::map<pid_t, std::string> unattached_;
  std::set<std::string> seen_;
  std::map<int, int> counts_;
};

}  // namespace twinrun

#endif  // WORKER_PROBE_PROBE_NOTES_H_
