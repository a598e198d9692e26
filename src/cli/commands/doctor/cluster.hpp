// The checks of a cluster, before and after an install. They only read, apart from the probe.
#pragma once

#include "cli/commands/doctor/finding.hpp"
#include "kube/client.hpp"

namespace davit::cli::doctor {

struct Cluster {
  const kube::Client& client;
  // Where Davit is installed, or would be.
  std::string ns;
  // Such as "v1.34.1+k3s1".
  std::string version;
  // The operator's Deployment; null before an install.
  Json operator_deployment;

  [[nodiscard]] bool is_installed() const { return !operator_deployment.is_null(); }
  // Null before an install.
  [[nodiscard]] const Json& operator_container() const;
  [[nodiscard]] bool has_flag(std::string_view flag) const;
  // Empty if the operator has no such option.
  [[nodiscard]] std::string option(std::string_view flag) const;
  // Empty if there are no agents.
  [[nodiscard]] std::string agent_namespace() const;
};

// With `probes`, pods are started to see whether NetworkPolicies are enforced.
Findings check_cluster(const kube::Client& client, const std::string& ns, bool probes);

// An error means that the check could not be made.
Result<Findings> check_permissions(const Cluster& cluster);
Result<Findings> check_install(const Cluster& cluster);
Result<Findings> check_crds(const Cluster& cluster);
Result<Findings> check_pod_security(const Cluster& cluster);
Result<Findings> check_nodes(const Cluster& cluster);
Result<Findings> recognise_network_plugin(const Cluster& cluster);
Result<Findings> probe_network_policies(const Cluster& cluster);

}  // namespace davit::cli::doctor
