// Shows a job's progress on stderr: one line drawn over on a terminal, and plain lines elsewhere.

#ifndef CLIENT_TERMINAL_PROGRESS_H_
#define CLIENT_TERMINAL_PROGRESS_H_

#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/terminal/terminal.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// Estimates how long a job has to go, from the pace of its runs.
class TimeLeft {
 public:
  // Empty until it is known how many steps a run takes, and how fast.
  std::optional<absl::Duration> Estimate(const v1::Job& job, absl::Time now);

 private:
  // The attempt that is running, and its step count and the time when it was first seen stepping.
  std::string run_;
  int64_t first_steps_ = 0;
  absl::Time first_time_;
};

// Returns a line such as "twin-2 of 2: step 120 of 300".
std::string DescribeProgress(const v1::Job& job);

// Owns a thread that redraws the progress once a second. Thread-safe.
class Progress {
 public:
  Progress();
  // Clears the line.
  ~Progress();

  void Show(const v1::Job& job);
  // Prints a line that the progress does not overwrite.
  void Announce(std::string_view text);

 private:
  void Draw();

  const Terminal terminal_;
  absl::Mutex mutex_;
  v1::Job job_;
  TimeLeft time_left_;
  // When stderr is not a terminal: the stage that was printed last, and when.
  std::string stage_;
  absl::Time printed_ = absl::InfinitePast();
  bool stopping_ = false;
  // Keeps the clock running on the line while the job does not change.
  std::thread thread_;
};

}  // namespace twinrun

#endif  // CLIENT_TERMINAL_PROGRESS_H_
