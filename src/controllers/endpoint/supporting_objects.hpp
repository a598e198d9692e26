// An endpoint's children other than its Deployments: its Service, disruption budgets, NetworkPolicy and FSx volume.
#pragma once

#include "api/pod.hpp"
#include "controllers/children.hpp"
#include "controllers/endpoint/inputs.hpp"

namespace davit::controllers::endpoint {

// Takes a pod or any other child.
ObjectKey endpoint_of(const api::ObjectMeta& child);

class SupportingObjects {
 public:
  SupportingObjects(const kube::Client& client, const Options& options, const kube::Query& query,
                    const std::function<void(const api::ObjectMeta&)>& on_change);

  Result<> ensure(const Inputs& inputs, const api::Pods& pods);
  // Those that the garbage collector would leave. `config` is null once the endpoint is gone.
  [[nodiscard]] Result<> remove_unwanted(const ObjectKey& key, const api::EndpointConfig* config) const;

 private:
  [[nodiscard]] Result<> remove_network_policy(const api::EndpointConfig& config) const;
  [[nodiscard]] Result<> remove_volumes(const ObjectKey& key, const api::EndpointConfig* config) const;

  const kube::Client& client_;
  const Options& options_;
  // By kind.
  std::map<std::string, Children> children_;
};

}  // namespace davit::controllers::endpoint
