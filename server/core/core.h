// The parts of the server that the gRPC services and the HTTP routes call.

#ifndef SERVER_CORE_CORE_H_
#define SERVER_CORE_CORE_H_

#include <functional>
#include <string>

#include "server/auth/access.h"
#include "server/core/waiters.h"
#include "server/monitoring/event_log.h"
#include "server/monitoring/metrics.h"
#include "server/scheduling/scheduler.h"
#include "server/storage/retention.h"
#include "server/storage/run_files.h"
#include "server/storage/store.h"

namespace twinrun {

// Owns nothing. The parts are thread-safe, and outlive the services and routes that use them.
struct Core {
  Store& store;
  Scheduler& scheduler;
  const RunFiles& files;
  Waiters& waiters;
  Access& access;
  const Retention& retention;
  Metrics& metrics;
  EventLog& log;
  // Computes Job.wait_reason.
  std::function<std::string(const v1::Job&)> wait_reason;
};

}  // namespace twinrun

#endif  // SERVER_CORE_CORE_H_
