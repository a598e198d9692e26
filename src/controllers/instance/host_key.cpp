#include "controllers/instance/host_key.hpp"

#include "base/encoding.hpp"
#include "http/identity.hpp"

namespace davit::controllers::instance {
namespace {

constexpr std::string_view algorithm = "ssh-ed25519";
constexpr size_t half_bytes = 32;

// SSH puts four bytes of length before a string.
std::string with_length(std::string_view bytes) {
  return std::string(3, '\0').append(1, static_cast<char>(bytes.size())).append(bytes);
}

}  // namespace

Result<std::string> make_host_key() {
  const std::string secret = random_bytes(half_bytes);
  return with_length(algorithm) + with_length(secret + TRY(http::ed25519_public_key(secret)));
}

std::string public_half_of(std::string_view host_key) {
  const std::string_view half = host_key.substr(host_key.size() - std::min(host_key.size(), half_bytes));
  return fmt::format("{} {}", algorithm, to_base64(with_length(algorithm) + with_length(half)));
}

}  // namespace davit::controllers::instance
