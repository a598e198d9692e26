// Which pool a proxy's call is about. The protocol does not say, since it expects one picker for each pool.
#pragma once

#include "gateway/upstream/route_table.hpp"

namespace davit::gateway::picker {

// In the order in which they count.
struct PoolHints {
  // NAMESPACE/NAME, from the call's metadata or the command line.
  std::string named;
  // The gRPC call's, which most proxies set to the name of the picker's Service.
  std::string authority;
  std::optional<Strings> subset;
  std::string_view model;
};

HttpResult<Backend> choose_pool(const PoolHints& hints, const RouteTable& table);
// The ids of the pool's replicas that `subset` names, in order.
std::vector<std::uint64_t> replicas_among(const Strings& subset, const Pool& pool);

}  // namespace davit::gateway::picker
