#include "gateway/auth/admin_token.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/text.hpp"

namespace davit::gateway {
namespace {

std::string token_for(std::string_view install_secret, std::time_t until) {
  const std::string claim = fmt::format("{}{}", admin_token_prefix, until);
  return fmt::format("{}-{}", claim, to_hex(hmac_sha256(install_secret, claim)));
}

}  // namespace

std::string make_admin_token(std::string_view install_secret, WallTime until) {
  return token_for(install_secret, WallClock::to_time_t(until));
}

Result<> check_admin_token(std::string_view token, std::string_view install_secret, WallTime now) {
  const auto until = parse_number<std::time_t>(cut(cut(token, '-').second, '-').first).value_or(0);
  if (install_secret.empty() || sha256_hex(token) != sha256_hex(token_for(install_secret, until))) {
    return fail(Code::denied, "the admin token is not valid").next_step("`davit console` prints a link with one");
  }
  if (until < WallClock::to_time_t(now)) {
    return fail(Code::expired, "the admin token has expired").next_step("`davit console` prints a new link");
  }
  return {};
}

}  // namespace davit::gateway
