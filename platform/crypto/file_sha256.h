// The SHA-256 of a file of any size.

#ifndef PLATFORM_CRYPTO_FILE_SHA256_H_
#define PLATFORM_CRYPTO_FILE_SHA256_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// Returns it in hex, or CANCELLED as soon as `wanted` returns false.
absl::StatusOr<std::string> FileSha256(
    const fs::path& path, absl::FunctionRef<bool()> wanted = [] { return true; });

}  // namespace twinrun

#endif  // PLATFORM_CRYPTO_FILE_SHA256_H_
