// The operator's part in a handover: it lets the evicted replica go when no successor can start in time, and says why.
#pragma once

#include "api/handover.hpp"
#include "controllers/endpoint/rollout.hpp"

namespace davit::controllers::endpoint {

inline constexpr Duration handover_check_interval = 2s;

// Empty while it should go on.
std::string why_handover_ends(const api::Handover& handover, const Observed& observed, const Options& options,
                              WallTime now);

Result<> end_handover(const kube::Client& client, const api::ObjectMeta& endpoint, const api::Handover& handover,
                      std::string_view cause);

}  // namespace davit::controllers::endpoint
