// A folder for a fuzzer's files.

#ifndef TESTS_FUZZ_SCRATCH_H_
#define TESTS_FUZZ_SCRATCH_H_

#include "platform/files.h"

namespace twinrun::testonly {

// The same for the whole process, and in memory.
inline const fs::path& Scratch() {
  static const TemporaryFolder kFolder = *TemporaryFolder::In("/dev/shm", "twinrun-fuzz-");
  return kFolder.path();
}

}  // namespace twinrun::testonly

#endif  // TESTS_FUZZ_SCRATCH_H_
