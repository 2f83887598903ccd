// Made-up traces, and workers that send them to a real service.

#ifndef TOOLS_BENCH_MADE_UP_H_
#define TOOLS_BENCH_MADE_UP_H_

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "worker/output/server_link.h"

namespace twinrun {

inline constexpr int kTensors = 250;
// As a real worker's.
inline constexpr absl::Duration kSendInterval = absl::Milliseconds(250);

struct MadeUpTrace {
  std::string bytes;
  // Where each step ends. The last is the end of the file.
  std::vector<size_t> ends;
};

// All ranks have the same values. With `is_faulty`, one of the last step's is another.
MadeUpTrace MakeTrace(int steps, int rank = 0, bool is_faulty = false);

// The outcome of a run that has ended well, less its traces.
v1::FinishRequest FinishOf(const v1::Lease& lease);

// The token is TWINRUN_TOKEN.
Endpoint EndpointOf(const char* address);

// Polls as a real one does, on a connection of its own.
class MadeUpWorker {
 public:
  // It is called on a thread of its own for each run, and returns early once `stopping` is set.
  using Runner = std::function<void(ServerLink& link, const v1::Assignment& assignment,
                                    const std::atomic<bool>& stopping)>;

  MadeUpWorker(const Endpoint& server, int number, Runner run);
  ~MadeUpWorker();

 private:
  void Poll();

  std::unique_ptr<ServerLink> link_;
  Runner run_;
  v1::PollRequest request_;
  std::atomic<bool> stopping_ = false;
  std::thread polling_;
};

}  // namespace twinrun

#endif  // TOOLS_BENCH_MADE_UP_H_
