// Whether a request for a model with roles is split. The gateway and the picker decide alike.
#pragma once

#include "gateway/protocols/kv_transfer.hpp"
#include "gateway/upstream/backend.hpp"

namespace davit::gateway {

struct SplitPlan {
  routing::SplitDecision decision;
  // Of the decoder that would take it now. These two are zero if there is none, or it exchanges nothing.
  api::TransferProtocol protocol = api::TransferProtocol::none;
  std::uint64_t revision = 0;
  // How long a prefill replica should take to answer; zero if none was found.
  Duration prefill_time{};
  // Whether the request is one that an SGLang decoder must be given a prefill replica for.
  bool is_generation = false;
  TransferFields fields;
};

// For a back end that has a prefill pool. `request` is as described from `input`. Nothing is booked.
SplitPlan plan_split(const Backend& backend, const RoutingInput& input, const routing::Request& request);

// The same request, as the prefill pool is told of it. Its whole answer marks the end of prefill.
routing::Request as_prefill(routing::Request request, std::uint64_t revision);

}  // namespace davit::gateway
