// Looks up, once for each endpoint, what its manifest leaves open: a hub branch's commit, or a file system's address.
#pragma once

#include "controllers/endpoint/rollout.hpp"
#include "kube/lookups.hpp"

namespace davit::controllers::endpoint {

class Resolver {
 public:
  // `on_answer` is told each endpoint that should be looked at again.
  Resolver(const kube::Client& client, std::function<void(const Key&)> on_answer);

  // Completes the inputs' source from `memo`, and `memo` from the outside world. Gives what it waits for, if anything.
  Result<std::string> resolve(Inputs& inputs, Memo& memo);
  void forget(const Key& key) { lookups_.forget(key); }

 private:
  [[nodiscard]] Result<Json> find_commit(const api::Endpoint& endpoint, const std::stop_token& stop) const;

  const kube::Client& client_;
  kube::Lookups lookups_;
};

}  // namespace davit::controllers::endpoint
