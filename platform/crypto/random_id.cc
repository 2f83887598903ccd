#include "platform/crypto/random_id.h"

#include <openssl/rand.h>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"

namespace twinrun {

std::string RandomId() {
  std::string bytes(8, '\0');
  CHECK(RAND_bytes(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()) == 1);
  return absl::BytesToHexString(bytes);
}

std::string RandomSecret() { return RandomId() + RandomId() + RandomId() + RandomId(); }

}  // namespace twinrun
