// The parts of the server that the gRPC services and the HTTP routes call.

#ifndef SERVER_CORE_H_
#define SERVER_CORE_H_

#include <functional>
#include <string>

#include "server/access.h"
#include "server/event_log.h"
#include "server/metrics.h"
#include "server/retention.h"
#include "server/run_files.h"
#include "server/scheduler.h"
#include "server/store.h"
#include "server/waiters.h"

namespace twinrun {

// These outlive the services.
struct Core {
  Store& store;
  Scheduler& scheduler;
  const RunFiles& files;
  Waiters& waiters;
  Access& access;
  const Retention& retention;
  Metrics& metrics;
  EventLog& log;
  // For Job.wait_reason.
  std::function<std::string(const v1::Job&)> wait_reason;
};

}  // namespace twinrun

#endif  // SERVER_CORE_H_
