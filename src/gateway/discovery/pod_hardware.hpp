// What each engine's pod holds, and what an hour of it costs.
#pragma once

#include "api/autoscalers.hpp"
#include "api/node.hpp"
#include "api/pod.hpp"
#include "gateway/upstream/replica.hpp"
#include "kube/caches.hpp"

namespace davit::gateway {

class PodHardware {
 public:
  struct Options {
    // Empty for all namespaces. With one, nodes cannot be read.
    std::string ns;
    api::InstancePrices prices;
    // On one machine it gives that as a Node, and on a cluster it is null.
    std::function<Json()> describe_machine;
    // Called on any thread when answers may have changed.
    std::function<void()> on_change;
  };

  // `variants` must outlive it.
  PodHardware(const kube::Client& client, const kube::Caches<api::VariantAutoscaling>& variants, Options options);

  // Nothing for a pod that has no node yet, or has ended. The leader of a group has its workers' too.
  Hardware of(const api::Pod& pod, const api::Endpoint& endpoint);

 private:
  api::NodePtr node_of(const api::Pod& pod);
  [[nodiscard]] std::optional<double> variant_cost(const api::Pod& pod, const api::Endpoint& endpoint) const;
  [[nodiscard]] double instance_price(const api::Node* node, const api::Endpoint& endpoint) const;

  const kube::Caches<api::VariantAutoscaling>& variants_;
  Options options_;
  kube::Caches<api::Node> nodes_;
  // Null until it is needed.
  api::NodePtr machine_;
};

}  // namespace davit::gateway
