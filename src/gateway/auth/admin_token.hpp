// An administrator's short-lived credential for the console, and for inference from it. It is signed with the install's
// secret, so nothing is stored, and making one does not close a keyless listener as a key would.
#pragma once

#include "base/clock.hpp"

namespace davit::gateway {

inline constexpr std::string_view admin_token_prefix = "dvp-";

std::string make_admin_token(std::string_view install_secret, WallTime until);
// Fails with Code::expired or Code::denied.
Result<> check_admin_token(std::string_view token, std::string_view install_secret, WallTime now);

}  // namespace davit::gateway
