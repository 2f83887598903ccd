// Names that nobody can guess.

#ifndef PLATFORM_CRYPTO_RANDOM_ID_H_
#define PLATFORM_CRYPTO_RANDOM_ID_H_

#include <string>

namespace twinrun {

// 64 bits from the system's entropy, in hex.
std::string RandomId();

// The same with 256.
std::string RandomSecret();

}  // namespace twinrun

#endif  // PLATFORM_CRYPTO_RANDOM_ID_H_
