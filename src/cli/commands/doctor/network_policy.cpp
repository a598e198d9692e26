// Whether a cluster enforces NetworkPolicies. Its API accepts them either way, so that is told from its network plugin,
// or by trying.
#include "api/pod.hpp"
#include "base/encoding.hpp"
#include "base/pattern.hpp"
#include "cli/commands/doctor/cluster.hpp"
#include "controllers/children.hpp"

namespace davit::cli::doctor {
namespace {

constexpr const char* policy_check = "network-policy";
constexpr const char* enforce_step =
    "turn on policies in the network plugin; until then any pod can call the engines without a key";
constexpr Duration probe_timeout = 2min;

// The policy admits only the first port. A plugin takes a moment to apply it to a new pod.
constexpr const char* server_script = "busybox httpd -p 8080 -h / && busybox httpd -f -p 8081 -h /";
constexpr const char* client_script = R"(
reaches() { busybox nc -w 2 "$0" "$1" </dev/null; }
for _ in 1 2 3 4 5; do reaches 8080 && break; busybox sleep 1; done
for _ in 1 2 3 4 5; do reaches 8081 || { reaches 8080 && exit 0 || exit 4; }; busybox sleep 1; done
exit 3)";
constexpr int not_enforced_code = 3;

bool enforces_policies(const Json& daemon_set) {
  if (name_of(daemon_set) == "aws-node") return to_text(daemon_set).contains("--enable-network-policy=true");
  return matches_pattern(name_of(daemon_set),
                         "^(calico-node|(rke2-)?canal|cilium|anetd|antrea-agent|azure-npm|kube-router|kube-ovn-cni|"
                         "ovnkube-node|weave-net|kube-network-policies)$");
}

// The pods belong to the policy, and go with it.
class PolicyProbe {
 public:
  explicit PolicyProbe(const Cluster& cluster) : cluster_(cluster) {}
  PolicyProbe(const PolicyProbe&) = delete;
  PolicyProbe& operator=(const PolicyProbe&) = delete;
  ~PolicyProbe() { std::ignore = cluster_.client.remove(kube::network_policies, {cluster_.ns, name_}); }

  // The exit code of the client.
  Result<std::int64_t> run() {
    Json policy = kube::network_policies.stub({cluster_.ns, name_});
    policy["spec"]["podSelector"]["matchLabels"]["davit.dev/probe"] = name_ + "-server";
    policy["spec"]["ingress"][0]["ports"][0]["port"] = 8080;
    owner_ = api::ObjectMeta::read(TRY(cluster_.client.create(kube::network_policies, policy)));
    const api::Pod server = TRY(start("server", {server_script}, api::is_serving));
    const api::Pod client = TRY(start("client", {client_script, server.status.pod_ip}, api::has_ended));
    const api::ContainerStatus* status = api::find_container(client.status.container_statuses, "client");
    if (status == nullptr || !status->last_exit) {
      return fail(Code::unavailable, "the probe did not run: {}", client.status.message);
    }
    return status->last_exit->exit_code;
  }

 private:
  // It runs where the operator does, and as the operator does, so that whatever admits that admits this.
  Result<api::Pod> start(const std::string& role, const Strings& script, bool (*is_done)(const api::Pod&)) const {
    const Json& model = at(cluster_.operator_deployment, "spec.template.spec");
    Json container{{"name", role}, {"command", {"busybox", "sh", "-c"}}, {"args", script}};
    for (const char* field : {"image", "imagePullPolicy", "resources", "securityContext"}) {
      set_unless_empty(container, field, at(cluster_.operator_container(), field));
    }
    Json spec{{"containers", Json::array({container})},
              {"restartPolicy", "Never"},
              {"automountServiceAccountToken", false},
              {"terminationGracePeriodSeconds", 0},
              {"activeDeadlineSeconds", 2 * probe_timeout / 1s}};
    for (const char* field : {"imagePullSecrets", "nodeSelector", "securityContext", "tolerations"}) {
      set_unless_empty(spec, field, at(model, field));
    }
    const ObjectKey key{cluster_.ns, name_ + '-' + role};
    const Json content{{"metadata", {{"labels", {{"davit.dev/probe", key.name}}}}}, {"spec", spec}};
    TRY(cluster_.client.create(kube::pods, controllers::child_of(owner_, kube::pods, key, content)));
    for (const TimePoint deadline = Clock::now() + probe_timeout;; sleep_for(250ms, {})) {
      api::Pod pod = api::Pod::read(TRY(cluster_.client.get(kube::pods, key)));
      if (is_done(pod)) return pod;
      if (Clock::now() > deadline || api::has_ended(pod)) {
        return fail(Code::unavailable, "the probe's {} is {}", role, api::status_word(pod));
      }
    }
  }

  const Cluster& cluster_;
  std::string name_ = "davit-doctor-" + to_hex(random_bytes(4));
  api::ObjectMeta owner_;
};

}  // namespace

Result<Findings> recognise_network_plugin(const Cluster& cluster) {
  if (cluster.has_flag("--no-network-policy")) {
    return Findings{warning(policy_check, "Davit makes no policies, so any pod can call the engines without a key",
                            "set the chart's networkPolicy.enabled")};
  }
  std::string plugin = cluster.version.contains("+k3s") ? "k3s" : "";
  TRY(cluster.client.list(kube::daemon_sets, {}, [&](const Json& daemon_set) {
    if (enforces_policies(daemon_set)) plugin = name_of(daemon_set);
  }));
  if (!plugin.empty()) {
    return Findings{ok(policy_check, fmt::format("the cluster runs {}, which enforces policies", plugin))};
  }
  return Findings{warning(
      policy_check, "the cluster runs no network plugin that is known to enforce policies",
      fmt::format("`davit doctor --probe` finds out, once Davit is installed; if they are not, {}", enforce_step))};
}

Result<Findings> probe_network_policies(const Cluster& cluster) {
  if (!cluster.is_installed()) {
    return Findings{warning(policy_check, "not checked: the probe runs Davit's image", "install Davit first")};
  }
  const std::int64_t code = TRY(PolicyProbe(cluster).run());
  if (code == 0) return Findings{ok(policy_check, "a policy kept one pod from another's port")};
  if (code == not_enforced_code) {
    return Findings{fault(policy_check, "a pod reached a port that a policy closes", enforce_step)};
  }
  return Findings{warning(policy_check, "not checked: the probe's pods cannot reach each other at all",
                          fmt::format("look for a policy in {} that denies all traffic", cluster.ns))};
}

}  // namespace davit::cli::doctor
