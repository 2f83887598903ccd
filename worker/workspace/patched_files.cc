#include "worker/workspace/patched_files.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "platform/edits.h"

namespace twinrun {

absl::Status PatchFiles(const v1::RunPlan& plan, const Workspace& workspace) {
  const RunFolder& run = workspace.run();
  for (const v1::Edit& edit : plan.edits()) {
    const fs::path seen = (run.folder / edit.file()).lexically_normal();
    const fs::path own = run.Own(seen);
    const auto& entries = workspace.snapshot().entries();
    const auto entry = std::ranges::find(entries, seen.lexically_relative(run.root).string(),
                                         &v1::SnapshotEntry::path);
    const auto shows_real_file = [&](const fs::path& top) {
      return run.has_view() && IsWithin(seen, top);
    };
    if (entry == entries.end() || entry->kind() != v1::SnapshotEntry::KIND_FILE ||
        RealPath(own) != own || std::ranges::any_of(workspace.writable(), shows_real_file)) {
      return absl::FailedPreconditionError("the run has no copy of its own of " + edit.file());
    }
    ABSL_ASSIGN_OR_RETURN(std::string text, ReadFile(own));
    ABSL_RETURN_IF_ERROR(ApplyEdit(edit, text));
    ABSL_RETURN_IF_ERROR(WriteFile(own, text));
    std::error_code ignored;
    if (entry->executable())
      fs::permissions(own, fs::perms::owner_exec, fs::perm_options::add, ignored);
  }
  return absl::OkStatus();
}

}  // namespace twinrun
