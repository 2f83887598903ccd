#include "worker/nodes/other_nodes.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "platform/clock.h"

namespace twinrun {

absl::Status OtherNodes::Report() {
  if (own_.SerializeAsString() == reported_) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(report_(own_));
  reported_ = own_.SerializeAsString();
  return absl::OkStatus();
}

bool OtherNodes::HaveAllReached(Stage stage) const {
  const v1::NodeState all = heard_();
  return std::pair(all.phase(), all.stage()) >= std::pair(own_.phase(), stage);
}

void OtherNodes::Await(Stage stage) const {
  while (wanted_() && !HaveAllReached(stage)) Pause(absl::Milliseconds(10));
}

absl::StatusOr<bool> OtherNodes::Begin(int phase, Rendezvous& rendezvous) {
  own_.set_phase(phase);
  own_.set_stage(v1::NodeState::STAGE_READY);
  own_.set_is_stalled(false);
  own_.set_address(rendezvous.leader);
  own_.set_port(rendezvous.port);
  ABSL_RETURN_IF_ERROR(Report());
  Await(v1::NodeState::STAGE_READY);
  const v1::NodeState all = heard_();
  rendezvous.leader = all.address();
  rendezvous.port = all.port();
  return wanted_() && !AnyHasFailed();
}

// In the next three, a report that fails is made again at the next call.
bool OtherNodes::Reach(Stage stage) {
  if (own_.stage() < stage) own_.set_stage(stage);
  Report().IgnoreError();
  return HaveAllReached(stage);
}

bool OtherNodes::AnyHasStopped(bool this_one) {
  if (this_one) own_.set_stopped_phases(own_.phase() + 1);
  Report().IgnoreError();
  return this_one || heard_().stopped_phases() > own_.phase();
}

bool OtherNodes::AllAreStalled(bool this_one) {
  own_.set_is_stalled(this_one);
  Report().IgnoreError();
  return this_one && heard_().is_stalled();
}

absl::Status OtherNodes::End(bool has_failed, bool wait) {
  own_.set_stage(v1::NodeState::STAGE_DONE);
  if (has_failed) own_.set_failed_phases(own_.phase() + 1);
  ABSL_RETURN_IF_ERROR(Report());
  if (wait) Await(v1::NodeState::STAGE_DONE);
  return absl::OkStatus();
}

}  // namespace twinrun
