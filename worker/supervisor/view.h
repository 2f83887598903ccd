// Gives a process a private, copy-on-write view of the whole file system.
//
// The view is a mount namespace in which each real folder lies under overlayfs, with the run's
// layer on top. Without privileges, a folder that has another mount below it cannot be overlaid.
// Such a folder is rebuilt in the layer instead, entry by entry. What can be neither overlaid nor
// copied is shown read-only, and what cannot be made read-only is not shown.

#ifndef WORKER_SUPERVISOR_VIEW_H_
#define WORKER_SUPERVISOR_VIEW_H_

#include <filesystem>
#include <vector>

namespace twinrun {

// Moves this process, which must have one thread, into the view. Only `scratch` and the folders
// among `writable` stay real. It throws std::system_error, and nothing may be started after that.
void EnterView(const std::filesystem::path& top, const std::filesystem::path& scratch,
               const std::vector<std::filesystem::path>& writable);

// Tests each kind of step that EnterView takes, and throws as it does. The process must then exit.
void TryView(const std::filesystem::path& top);

}  // namespace twinrun

#endif  // WORKER_SUPERVISOR_VIEW_H_
