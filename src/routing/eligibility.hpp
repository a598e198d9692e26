// Which replicas may serve a request, and which of those are to be preferred whatever their load.
#pragma once

#include <algorithm>

#include "routing/replica.hpp"

namespace davit::routing {

inline bool lacks_adapter(const Replica& replica, std::string_view model) {
  return std::ranges::binary_search(replica.declared_adapters, model, std::less<>()) &&
         std::ranges::find(replica.adapters, model) == replica.adapters.end();
}

inline bool is_allowed(const Replica& replica, const Request& request) {
  return (request.group == 0 || replica.group == request.group) &&
         (request.revision == 0 || replica.revision == request.revision) && !lacks_adapter(replica, request.model) &&
         (request.subset.empty() || std::ranges::binary_search(request.subset, replica.id));
}

inline bool lists(const Replica& replica, std::string_view model) {
  return model.empty() || replica.models.empty() || std::ranges::find(replica.models, model) != replica.models.end();
}

// Lower is better. Only the best rank that the pool has is used, so a request waits for a busy healthy replica in
// preference to taking an ejected one, and yet a pool that is all ejected is still tried.
inline int rank_of(const Replica& replica, const Request& request, TimePoint now) {
  const int unlisted_penalty = lists(replica, request.model) ? 0 : 3;
  if (&replica == request.avoid) return unlisted_penalty + 2;
  return unlisted_penalty + (replica.health.may_take_request(now) && !replica.is_probed ? 0 : 1);
}

}  // namespace davit::routing
