// SHA-256, for digests that must resist deliberate collisions.

#ifndef PLATFORM_CRYPTO_SHA256_H_
#define PLATFORM_CRYPTO_SHA256_H_

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace twinrun {

class Sha256 {
 public:
  Sha256();

  Sha256& Add(std::string_view bytes);
  // Adds the text's length too, so that no two lists of fields give the same bytes.
  Sha256& AddField(std::string_view text);
  // Returns the digest in hex. The object must not be used afterwards.
  std::string Hex();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

inline std::string Sha256Hex(std::string_view bytes) { return Sha256().Add(bytes).Hex(); }

}  // namespace twinrun

#endif  // PLATFORM_CRYPTO_SHA256_H_
