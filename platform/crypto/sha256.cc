#include "platform/crypto/sha256.h"

#include <openssl/evp.h>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace twinrun {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  CHECK(context_ != nullptr && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

Sha256& Sha256::Add(std::string_view bytes) {
  CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

Sha256& Sha256::AddField(std::string_view text) {
  return Add(absl::StrCat(text.size(), ":")).Add(text);
}

std::string Sha256::Hex() {
  std::string digest(32, '\0');
  CHECK(EVP_DigestFinal_ex(context_.get(), reinterpret_cast<uint8_t*>(digest.data()), nullptr) ==
        1);
  return absl::BytesToHexString(digest);
}

}  // namespace twinrun
