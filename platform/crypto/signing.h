// Ed25519 keys and signatures.

#ifndef PLATFORM_CRYPTO_SIGNING_H_
#define PLATFORM_CRYPTO_SIGNING_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

struct evp_pkey_st;

namespace twinrun {

class PublicKey {
 public:
  // Returns every Ed25519 public key in the text. INVALID_ARGUMENT if it has none, or a private
  // key.
  static absl::StatusOr<std::vector<PublicKey>> AllIn(std::string_view pem);

  bool Verifies(std::string_view message, std::string_view signature) const;
  // The SHA-256 of its DER form, in hex.
  std::string Id() const;
  std::string Pem() const;

 private:
  friend class PrivateKey;
  explicit PublicKey(std::shared_ptr<evp_pkey_st> key) : key_(std::move(key)) {}

  std::shared_ptr<evp_pkey_st> key_;
};

class PrivateKey {
 public:
  static PrivateKey Generate();
  // If the key is encrypted, this asks for its pass phrase on the terminal.
  static absl::StatusOr<PrivateKey> From(std::string_view pem);

  std::string Sign(std::string_view message) const;
  const PublicKey& public_key() const { return public_; }
  // Returns the key as unencrypted PKCS #8.
  std::string Pem() const;

 private:
  explicit PrivateKey(std::shared_ptr<evp_pkey_st> key) : public_(std::move(key)) {}

  // OpenSSL keeps both halves in one object.
  PublicKey public_;
};

}  // namespace twinrun

#endif  // PLATFORM_CRYPTO_SIGNING_H_
