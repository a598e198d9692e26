// Looks up, once for each endpoint, what its manifest leaves open: a hub branch's commit, or a file system's address.
#pragma once

#include "controllers/endpoint/rollout.hpp"
#include "kube/background_lookups.hpp"

namespace davit::controllers::endpoint {

class SourceResolver {
 public:
  // `on_change` is told each endpoint that should be looked at again.
  SourceResolver(const kube::Client& client, std::function<void(const ObjectKey&)> on_change);

  // Completes the inputs' source from `rollout`, and `rollout` from the outside world. Gives what it waits for, if
  // anything.
  Result<std::string> resolve(Inputs& inputs, RolloutState& rollout);
  void forget(const ObjectKey& key) { lookups_.forget(key); }

 private:
  [[nodiscard]] Result<Json> find_commit(const api::Endpoint& endpoint, const std::stop_token& stop);
  void set_limited(const ObjectKey& key, bool is_limited);
  [[nodiscard]] bool is_limited(const ObjectKey& key) const;

  const kube::Client& client_;
  std::function<void(const ObjectKey&)> on_change_;
  mutable std::mutex mutex_;
  // The endpoints whose look-up has met the hub's rate limit.
  std::set<ObjectKey> limited_;
  kube::BackgroundLookups lookups_;
};

}  // namespace davit::controllers::endpoint
