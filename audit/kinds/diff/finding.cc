#include "audit/kinds/diff/finding.h"

#include <utility>

namespace twinrun::diff {

bool IsInTraining(const v1::Divergence& divergence) {
  return divergence.component() != v1::EVALUATION && divergence.component() != v1::OUTPUT;
}

Finding MakeFinding(Finding::Kind kind, int64_t step, v1::Component component,
                    const std::string& name, const std::string& detail) {
  Finding finding = {kind};
  finding.divergence.set_step(step);
  finding.divergence.set_component(component);
  finding.divergence.set_name(name);
  finding.divergence.set_detail(detail);
  return finding;
}

void Findings::Add(Finding finding) {
  if (!first || finding.order() < first->order()) first = std::move(finding);
}

v1::ErrorPoint MakePoint(int64_t position, const std::string& name, double error, double allowed) {
  v1::ErrorPoint point;
  point.set_position(position);
  point.set_name(name);
  point.set_error(error);
  point.set_allowed(allowed);
  return point;
}

}  // namespace twinrun::diff
