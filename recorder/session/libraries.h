// Lists the shared libraries of this process.

#ifndef RECORDER_SESSION_LIBRARIES_H_
#define RECORDER_SESSION_LIBRARIES_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace twinrun {

struct Library {
  std::string path;
  // In hex. Empty if the library was linked without one.
  std::string build_id;
};

std::vector<Library> LoadedLibraries();

// Those that compute, by file name. Each is given by its build id, or else by its size.
std::map<std::string, std::string> NumericLibraries();

// As twinrun_library_version.
std::string NvidiaLibraryVersion(std::string_view name);

}  // namespace twinrun

#endif  // RECORDER_SESSION_LIBRARIES_H_
