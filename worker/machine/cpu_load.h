// Keeps the machine's cores busy, for a run that tests what load does to a job.

#ifndef WORKER_MACHINE_CPU_LOAD_H_
#define WORKER_MACHINE_CPU_LOAD_H_

#include <thread>
#include <vector>

namespace twinrun {

// The load lasts as long as the object.
class CpuLoad {
 public:
  explicit CpuLoad(int threads) {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
        }
      });
    }
  }

 private:
  std::vector<std::jthread> threads_;
};

}  // namespace twinrun

#endif  // WORKER_MACHINE_CPU_LOAD_H_
