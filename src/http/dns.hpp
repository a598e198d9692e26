// Questions to a DNS server, for when what it says matters, and not what this machine's own files do.
#pragma once

#include "base/text.hpp"
#include "http/address.hpp"

namespace davit::http {

// Both give nothing when there is no answer. With an empty `server`, they ask those of /etc/resolv.conf.
Strings look_up_addresses(const std::string& name, const Address& server);
Strings look_up_name_servers(const std::string& zone, const Address& server);

}  // namespace davit::http
