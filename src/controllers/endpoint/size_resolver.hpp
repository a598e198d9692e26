// Learns how much disk an endpoint's weights take, by listing their source. A failure costs only the request for disk,
// so the look-up is brief. It is repeated only while a template is wanted.
#pragma once

#include "controllers/endpoint/rollout.hpp"
#include "kube/background_lookups.hpp"

namespace davit::controllers::endpoint {

class SizeResolver {
 public:
  // `on_change` is told each endpoint whose answer has come.
  SizeResolver(const kube::Client& client, std::function<void(const ObjectKey&)> on_change)
      : client_(client), lookups_(std::move(on_change)) {}

  // Fills in `weights_bytes`, or else the rollout's `size_error`. False until the answer has come.
  bool resolve(Inputs& inputs, RolloutState& rollout);
  void forget(const ObjectKey& key) { lookups_.forget(key); }

 private:
  [[nodiscard]] Result<StringMap> variables_for(const Inputs& inputs) const;
  [[nodiscard]] Result<std::uint64_t> measure(const Inputs& inputs, const std::stop_token& stop) const;

  const kube::Client& client_;
  kube::BackgroundLookups lookups_;
};

}  // namespace davit::controllers::endpoint
