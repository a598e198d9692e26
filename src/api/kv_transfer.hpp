// Tells from an engine's command line whether it can hand KV cache to another, and by which protocol.
#pragma once

#include "api/roles.hpp"

namespace davit::api {

// Shell scripts count too, as do the container's variables where its command line refers to them.
KvTransfer read_kv_transfer(const Json& container);

}  // namespace davit::api
