// Cryptographic hashes of data that arrives in pieces.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace davit {

class Digest {
 public:
  enum class Algorithm : std::uint8_t { sha1, sha256 };

  explicit Digest(Algorithm algorithm);

  void add(std::string_view bytes);
  // The hash in lowercase hex. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256_hex(std::string_view bytes);
// As raw bytes.
std::string hmac_sha256(std::string_view key, std::string_view bytes);

}  // namespace davit
