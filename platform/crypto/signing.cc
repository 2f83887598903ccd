#include "platform/crypto/signing.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "platform/crypto/sha256.h"

namespace twinrun {
namespace {

using Buffer = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

constexpr size_t kSignatureSize = 64;
constexpr size_t kLongestPem = size_t{1} << 20;

const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

Buffer Reading(std::string_view text) {
  return {BIO_new_mem_buf(text.empty() ? "" : text.data(),
                          static_cast<int>(std::min(text.size(), kLongestPem))),
          BIO_free};
}

std::string Written(absl::FunctionRef<int(BIO*)> write) {
  const Buffer buffer(BIO_new(BIO_s_mem()), BIO_free);
  CHECK(write(buffer.get()) == 1);
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(buffer.get(), &data);
  return {data, size};
}

bool IsEd25519(const EVP_PKEY* key) {
  return key != nullptr && EVP_PKEY_get_id(key) == EVP_PKEY_ED25519;
}

}  // namespace

absl::StatusOr<std::vector<PublicKey>> PublicKey::AllIn(std::string_view pem) {
  if (absl::StrContains(pem, "PRIVATE KEY-----"))
    return absl::InvalidArgumentError(
        "it holds a private key. Give the public one, whose name ends in .pub");
  std::vector<PublicKey> keys;
  const Buffer buffer = Reading(pem);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  while (EVP_PKEY* key = PEM_read_bio_PUBKEY(buffer.get(), nullptr, no_password, nullptr)) {
    const std::shared_ptr<EVP_PKEY> owned(key, EVP_PKEY_free);
    if (IsEd25519(key)) keys.push_back(PublicKey(owned));
  }
  ERR_clear_error();
  if (!keys.empty()) return keys;
  return absl::InvalidArgumentError(
      "it holds no Ed25519 public key as PEM. `twinrun key show` prints a service's");
}

bool PublicKey::Verifies(std::string_view message, std::string_view signature) const {
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool sound =
      EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
      EVP_DigestVerify(context.get(), Bytes(signature), signature.size(), Bytes(message),
                       message.size()) == 1;
  ERR_clear_error();
  return sound;
}

std::string PublicKey::Id() const {
  return Sha256Hex(Written([&](BIO* out) { return i2d_PUBKEY_bio(out, key_.get()); }));
}

std::string PublicKey::Pem() const {
  return Written([&](BIO* out) { return PEM_write_bio_PUBKEY(out, key_.get()); });
}

PrivateKey PrivateKey::Generate() {
  EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519");
  CHECK(key != nullptr);
  return PrivateKey({key, EVP_PKEY_free});
}

absl::StatusOr<PrivateKey> PrivateKey::From(std::string_view pem) {
  const std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Reading(pem).get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  if (IsEd25519(key.get())) return PrivateKey(key);
  return absl::InvalidArgumentError(
      absl::StrContains(pem, "BEGIN ENCRYPTED") && !key
          ? "its pass phrase is wrong, or there is no terminal to ask for it on"
          : "it holds no Ed25519 private key as PEM. Make one with: twinrun key create FILE");
}

std::string PrivateKey::Sign(std::string_view message) const {
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(kSignatureSize, '\0');
  size_t size = signature.size();
  CHECK(EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, public_.key_.get()) == 1);
  CHECK(EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                       Bytes(message), message.size()) == 1);
  return signature;
}

std::string PrivateKey::Pem() const {
  return Written([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, public_.key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

}  // namespace twinrun
