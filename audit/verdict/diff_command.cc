#include "audit/verdict/diff_command.h"

#include "absl/strings/str_cat.h"

namespace twinrun {

bool CanBeSide(const v1::RunPlan& plan) {
  return plan.earlier_phases().empty() && plan.pins().empty() && plan.edits().empty() &&
         !plan.seeding().mix() && !plan.has_part() && !plan.has_rewind();
}

std::string DiffAdvice(std::string_view arguments) {
  return absl::StrCat("Is it only rounding? Run: twinrun diff ", arguments);
}

}  // namespace twinrun
