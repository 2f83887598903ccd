// Random ids and secrets, from a cryptographic generator.

#ifndef PLATFORM_CRYPTO_RANDOM_ID_H_
#define PLATFORM_CRYPTO_RANDOM_ID_H_

#include <string>

namespace twinrun {

// Returns 64 random bits, in hex.
std::string RandomId();

// Returns 256 random bits, in hex.
std::string RandomSecret();

}  // namespace twinrun

#endif  // PLATFORM_CRYPTO_RANDOM_ID_H_
