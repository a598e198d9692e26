#include "cli/commands/doctor/cluster.hpp"

#include "base/pattern.hpp"
#include "base/process.hpp"
#include "base/version.hpp"
#include "cli/commands/doctor/machine.hpp"

namespace davit::cli::doctor {
namespace {

// As in the chart's kubeVersion.
constexpr int oldest_minor = 27;

Finding check_version(const Cluster& cluster) {
  const int minor = parse_number<int>(find_pattern(cluster.version, R"(^v1\.(\d+))").value_or("")).value_or(0);
  const std::string message = fmt::format("Kubernetes {}, and davit {}", cluster.version, version());
  if (minor >= oldest_minor) return ok("version", message);
  return fault("version", message, fmt::format("upgrade the cluster to 1.{} or later", oldest_minor));
}

// The caller's own token is not sent to a hub that the cluster names.
StringMap hub_variables(const Cluster& cluster) {
  if (!cluster.is_installed()) return current_environment();
  StringMap variables;
  for (const Json& variable : list_at(cluster.operator_container(), "env")) {
    const std::string& name = text_at(variable, "name");
    if (name == "HF_ENDPOINT" || name == "HF_HUB_OFFLINE" || name == "HF_TOKEN") {
      variables[name] = text_at(variable, "value");
    }
  }
  return variables;
}

}  // namespace

const Json& Cluster::operator_container() const {
  return find_item(list_at(operator_deployment, "spec.template.spec.containers"), "name", "operator");
}

bool Cluster::has_flag(std::string_view flag) const {
  return std::ranges::count(strings_at(operator_container(), "args"), flag) > 0;
}

std::string Cluster::option(std::string_view flag) const {
  for (const std::string& argument : strings_at(operator_container(), "args")) {
    if (const auto [name, value] = cut(argument, '='); name == flag) return std::string(value);
  }
  return {};
}

std::string Cluster::agent_namespace() const { return is_installed() ? option("--agent-namespace") : ns + "-agents"; }

Findings check_cluster(const kube::Client& client, const std::string& ns, bool probes) {
  const Result<std::string> about = client.read("/version");
  if (!about) {
    return {fault("version", about.error().message,
                  "check the kubeconfig, and that the cluster is running; `davit doctor machine` needs neither")};
  }
  Cluster cluster{client, ns, text_at(parse_json(*about).value_or(Json()), "gitVersion")};
  Findings all{check_version(cluster)};
  const auto add = [&](const char* check, const Result<Findings>& found) {
    if (found) {
      all.insert(all.end(), found->begin(), found->end());
    } else {
      all.push_back(warning(check, "not checked: " + found.error().message, "run this as the cluster's administrator"));
    }
  };
  const auto operators =
      client.list(kube::deployments, {ns, "app.kubernetes.io/name=davit,app.kubernetes.io/component=operator"});
  if (operators && !operators->empty()) cluster.operator_deployment = operators->front();
  add("permissions", check_permissions(cluster));
  add("install", operators ? check_install(cluster) : fail(operators.error()));
  add("crds", check_crds(cluster));
  add("pod-security", check_pod_security(cluster));
  add("nodes", check_nodes(cluster));
  add("network-policy", probes ? probe_network_policies(cluster) : recognise_network_plugin(cluster));
  all.push_back(check_hub(hub_variables(cluster)));
  return all;
}

}  // namespace davit::cli::doctor
