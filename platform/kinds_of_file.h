// Tells a project's own files from those of its tools, and from credentials.

#ifndef PLATFORM_KINDS_OF_FILE_H_
#define PLATFORM_KINDS_OF_FILE_H_

#include <string_view>

#include "platform/files.h"

namespace twinrun {

// Whether the folder is a virtual environment, or one of conda's.
bool IsEnvironment(const fs::path& folder);

// Whether that is the name of a folder of version control, or of a development tool's cache.
bool IsToolsFolder(std::string_view name);

// Whether a path has the name of a file or folder that holds passwords or keys, such as .netrc,
// prod.env, secrets.yaml or .ssh. Source code, such as secrets.py, does not count.
bool IsCredentials(std::string_view path);

}  // namespace twinrun

#endif  // PLATFORM_KINDS_OF_FILE_H_
