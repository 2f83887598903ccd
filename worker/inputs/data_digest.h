// The SHA-256 of a job's data, with a cache so that unchanged files are read once.

#ifndef WORKER_INPUTS_DATA_DIGEST_H_
#define WORKER_INPUTS_DATA_DIGEST_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

// Each of these gives CANCELLED as soon as `wanted` returns false.

// Digests a file's contents, or the paths and SHA-256s of a folder's files. Links are followed.
absl::StatusOr<std::string> DataSha256(const fs::path& data, const fs::path& cache_folder,
                                       absl::FunctionRef<bool()> wanted);

struct ReadDigest {
  std::string sha256;
  // How many of its files were digested by their size and time instead of their contents.
  int64_t unread = 0;
};

struct ReadLimits {
  // More files than this are grouped by folder.
  size_t named_files = 32;
  // Cached files count towards these limits too, so that equal files give equal digests.
  int64_t bytes = int64_t{16} << 30;
  int64_t files = 200'000;
};

// The digests of the files that a run has read, given by their absolute paths. A key is a file's
// path, or "FOLDER/*" for all of them below that folder. Jobs with one `cache_name` share a cache.
absl::StatusOr<std::map<std::string, ReadDigest>> DigestReads(const std::set<std::string>& paths,
                                                              const fs::path& cache_folder,
                                                              const std::string& cache_name,
                                                              absl::FunctionRef<bool()> wanted,
                                                              const ReadLimits& limits = {});

}  // namespace twinrun

#endif  // WORKER_INPUTS_DATA_DIGEST_H_
