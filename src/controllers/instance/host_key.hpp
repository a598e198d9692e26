// The key by which an Instance's SSH server proves itself.
#pragma once

#include "base/result.hpp"

namespace davit::controllers::instance {

// An Ed25519 key, in Dropbear's own format.
Result<std::string> make_host_key();
// As known_hosts has it: "ssh-ed25519 BASE64".
std::string public_half_of(std::string_view host_key);

}  // namespace davit::controllers::instance
