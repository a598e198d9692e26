#include "gateway/keys/pass.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/text.hpp"

namespace davit::gateway {
namespace {

std::string pass_for(std::string_view install_secret, std::time_t until) {
  const std::string claim = fmt::format("{}{}", pass_prefix, until);
  return fmt::format("{}-{}", claim, to_hex(hmac_sha256(install_secret, claim)));
}

}  // namespace

std::string make_pass(std::string_view install_secret, WallTime until) {
  return pass_for(install_secret, WallClock::to_time_t(until));
}

Result<> check_pass(std::string_view pass, std::string_view install_secret, WallTime now) {
  const auto until = parse_number<std::time_t>(cut(cut(pass, '-').second, '-').first).value_or(0);
  if (install_secret.empty() || sha256_hex(pass) != sha256_hex(pass_for(install_secret, until))) {
    return fail(Code::denied, "the pass is not valid").next_step("`davit console` prints a link with one");
  }
  if (until < WallClock::to_time_t(now)) {
    return fail(Code::expired, "the pass has expired").next_step("`davit console` prints a new link");
  }
  return {};
}

}  // namespace davit::gateway
