#include "common/sha256.h"

#include <openssl/evp.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "absl/strings/escaping.h"

namespace convd {

std::string Sha256(const absl::Cord& data) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool ok =
      context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1;
  for (const std::string_view chunk : data.Chunks()) {
    ok = ok && EVP_DigestUpdate(context.get(), chunk.data(), chunk.size()) == 1;
  }
  std::array<unsigned char, kSha256Bytes> digest{};
  // A wrong digest would run one model in place of another.
  if (!ok || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1)
    std::abort();
  return {digest.begin(), digest.end()};
}

std::string Sha256Hex(const absl::Cord& data) {
  return absl::BytesToHexString(Sha256(data));
}

std::string Sha256Hex(std::string_view text) {
  return Sha256Hex(absl::Cord(text));
}

}  // namespace convd
