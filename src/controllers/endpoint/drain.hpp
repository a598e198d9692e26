// The operator's part in a handover: it lets the evicted replica go as soon as no successor can start.
#pragma once

#include "api/handover.hpp"
#include "controllers/endpoint/rollout.hpp"

namespace davit::controllers::endpoint {

bool has_no_successor(const api::Handover& handover, const Observed& observed, const Options& options, WallTime now);

Result<> end_handover(const kube::Client& client, const api::ObjectMeta& endpoint, const api::Handover& handover);

}  // namespace davit::controllers::endpoint
