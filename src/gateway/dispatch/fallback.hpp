// The models that a request may go to when its own has failed, is full or is still waking.
#pragma once

#include "gateway/dispatch/request_context.hpp"

namespace davit::gateway {

struct Target {
  Backend backend;
  // Empty for the one that the caller named.
  std::string fallback_model;
  // Whether only the back end's own endpoint will do, of all in its pool.
  bool is_pinned = false;
  // Whether the request is for an adapter that the endpoint declares.
  bool is_adapter = false;
  // As in routing::Request. The second, unless it is empty, takes over once an attempt has failed.
  std::vector<std::uint64_t> subset;
  std::vector<std::uint64_t> retry_subset;

  void prepare_retry(routing::Request& request, const Replica& failed) const {
    request.avoid = &failed;
    if (!retry_subset.empty()) request.subset = retry_subset;
  }
  [[nodiscard]] std::uint64_t group() const { return is_pinned ? group_of(backend.endpoint->key) : 0; }
  [[nodiscard]] bool has_replica() const {
    return backend.pool->has_replica_for({.model = fallback_model, .group = group()});
  }
  // As in Pool, for each role.
  void wake() const {
    backend.pool->wake(group());
    if (backend.prefill_pool) backend.prefill_pool->wake(group());
  }
};

// In the order in which they are tried: `own`, and then those of its fallbacks that the caller is granted.
std::vector<Target> find_targets(const RequestContext& context, Target own, const RouteTable& table);
// Whether another model may answer where this was the outcome.
bool may_fall_back(const LocalReply& reply);

}  // namespace davit::gateway
