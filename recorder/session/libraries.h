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
  // This is in hex, and is empty if the library was linked without a build id.
  std::string build_id;
};

std::vector<Library> LoadedLibraries();

// Maps the file name of each loaded numeric library to its build id, or else to its size.
std::map<std::string, std::string> NumericLibraries();

// Implements twinrun_library_version.
std::string NvidiaLibraryVersion(std::string_view name);

}  // namespace twinrun

#endif  // RECORDER_SESSION_LIBRARIES_H_
