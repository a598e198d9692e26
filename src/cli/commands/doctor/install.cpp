// Whether Davit can be installed, and whether its parts run once it is.
#include "api/pod.hpp"
#include "api/security_context.hpp"
#include "cli/commands/doctor/cluster.hpp"
#include "controllers/endpoint/cluster_traits.hpp"
#include "kube/selector.hpp"

namespace davit::cli::doctor {
namespace {

struct Access {
  std::string verb;
  std::string group;
  std::string resource;
  // Empty for the whole cluster.
  std::string ns;
};

// Those of `wanted` that `user` lacks. With no user, the caller is asked about.
Result<Strings> find_denied(const kube::Client& client, const std::vector<Access>& wanted, const std::string& user) {
  const std::string kind = user.empty() ? "SelfSubjectAccessReview" : "SubjectAccessReview";
  const kube::Resource reviews{"authorization.k8s.io/v1", kind, lowercase(kind) + 's', false};
  Strings denied;
  for (const Access& access : wanted) {
    Json review{{"apiVersion", reviews.api_version}, {"kind", kind}};
    review["spec"]["resourceAttributes"] = {
        {"verb", access.verb}, {"group", access.group}, {"resource", access.resource}, {"namespace", access.ns}};
    set_unless_empty(review["spec"], "user", user);
    if (!flag_at(TRY(client.create(reviews, review)), "status.allowed")) {
      denied.push_back(access.verb + ' ' + access.resource);
    }
  }
  return denied;
}

Result<Findings> check_own_permissions(const Cluster& cluster) {
  const std::string rbac = "rbac.authorization.k8s.io";
  const Strings denied = TRY(find_denied(cluster.client,
                                         {{"create", "", "namespaces"},
                                          {"create", "apiextensions.k8s.io", "customresourcedefinitions"},
                                          {"create", rbac, "clusterroles"},
                                          {"create", rbac, "clusterrolebindings"},
                                          {"create", "apps", "deployments", cluster.ns},
                                          {"create", "", "secrets", cluster.ns}},
                                         ""));
  if (denied.empty()) return Findings{ok("permissions", "you may install the chart")};
  return Findings{fault("permissions", "you may not " + join(denied, ", "),
                        "ask an administrator to install it; with watchNamespace and installCRDs=false, the chart "
                        "needs only one namespace")};
}

Result<Findings> check_operators_permissions(const Cluster& cluster) {
  const std::string served = cluster.option("--watch-namespace");
  std::vector<Access> wanted{{"create", "coordination.k8s.io", "leases", cluster.ns},
                             {"create", "", "secrets", cluster.ns}};
  if (!cluster.has_flag("--no-endpoints")) {
    wanted.insert(wanted.end(), {{"watch", "inference.sagemaker.aws.amazon.com", "inferenceendpointconfigs", served},
                                 {"create", "apps", "deployments", served},
                                 {"watch", "", "pods", served},
                                 {"list", "", "events", served}});
  }
  if (!cluster.agent_namespace().empty()) wanted.push_back({"patch", "", "nodes"});
  const std::string& account = text_at(cluster.operator_deployment, "spec.template.spec.serviceAccountName");
  const Strings denied =
      TRY(find_denied(cluster.client, wanted, fmt::format("system:serviceaccount:{}:{}", cluster.ns, account)));
  if (denied.empty()) return Findings{ok("permissions", "the operator has its roles")};
  return Findings{fault("permissions", "the operator may not " + join(denied, ", "),
                        "restore the chart's roles with `helm upgrade`")};
}

// A pod's status does not say why a volume cannot be mounted, or a pod cannot be created.
std::string last_warning_of(const kube::Client& client, const Json& object) {
  const auto events =
      client.list(kube::events, {.ns = namespace_of(object), .fields = "involvedObject.uid=" + uid_of(object)});
  std::string message;
  for (const Json& event : events.value_or(std::vector<Json>())) {
    if (text_at(event, "type") == "Warning") message = text_at(event, "message");
  }
  return message;
}

// Takes a Deployment or a DaemonSet.
Result<std::string> why_unready(const kube::Client& client, const Json& workload) {
  const kube::Query query{namespace_of(workload), kube::format_selector(at(workload, "spec.selector"))};
  for (const Json& object : TRY(client.list(kube::pods, query))) {
    const api::Pod pod = api::Pod::read(object);
    const std::optional<api::NotReadyReason> not_ready = api::why_not_ready(pod);
    if (!not_ready || pod.metadata.is_deleting() || api::has_ended(pod)) continue;
    const bool is_starting = not_ready->kind == api::NotReadyReason::Kind::starting;
    const std::string why = is_starting ? last_warning_of(client, object) : not_ready->message;
    return fmt::format("{}: {}", name_of(object), why.empty() ? "it is starting" : why);
  }
  const std::string& refusal = text_at(condition_of(workload, "ReplicaFailure"), "message");
  return refusal.empty() ? last_warning_of(client, workload) : refusal;
}

std::string step_for_unready(const Json& workload, const std::string& why) {
  if (why.contains("read-only file system")) {
    return "set the chart's cache.path, and each node group's local.path, to a folder that nodes can write, such as "
           "/var/lib/davit";
  }
  if (why.contains("PodSecurity")) {
    return fmt::format("label the namespace {} {}=privileged", namespace_of(workload),
                       controllers::endpoint::pod_security_label);
  }
  if (why.contains("image")) return "check the chart's image.repository, image.tag and image.pullSecrets";
  return fmt::format("see `kubectl describe pods -n {} -l {}`", namespace_of(workload),
                     kube::format_selector(at(workload, "spec.selector")));
}

Result<Finding> check_workload(const kube::Client& client, const Json& workload) {
  const bool is_daemon = text_at(workload, "kind") == kube::daemon_sets.kind;
  const std::int64_t wanted = integer_at(workload, is_daemon ? "status.desiredNumberScheduled" : "spec.replicas");
  const std::int64_t ready = integer_at(workload, is_daemon ? "status.numberReady" : "status.readyReplicas");
  const std::string message = fmt::format("{} has {} of {} ready", name_of(workload), ready, counted(wanted, "pod"));
  if (wanted == 0 && is_daemon) return ok("install", name_of(workload) + " has no pods, since no cache names a node");
  if (wanted == 0) return fault("install", message, "scale it up");
  if (ready >= wanted) return ok("install", message);
  const std::string why = TRY(why_unready(client, workload));
  return fault("install", why.empty() ? message : message + "; " + shorten(why, 500), step_for_unready(workload, why));
}

}  // namespace

Result<Findings> check_permissions(const Cluster& cluster) {
  return cluster.is_installed() ? check_operators_permissions(cluster) : check_own_permissions(cluster);
}

Result<Findings> check_install(const Cluster& cluster) {
  if (!cluster.is_installed()) {
    return Findings{ok("install", fmt::format("Davit is not installed in {}; -n names another namespace", cluster.ns))};
  }
  const std::string labels = "app.kubernetes.io/name=davit";
  std::vector<Json> workloads = TRY(cluster.client.list(kube::deployments, {cluster.ns, labels}));
  if (const std::string agents = cluster.agent_namespace(); !agents.empty()) {
    for (Json& each : TRY(cluster.client.list(kube::daemon_sets, {agents, labels}))) {
      workloads.push_back(std::move(each));
    }
  }
  Findings findings;
  for (const Json& workload : workloads) findings.push_back(TRY(check_workload(cluster.client, workload)));
  return findings;
}

Result<Findings> check_pod_security(const Cluster& cluster) {
  const std::string label(controllers::endpoint::pod_security_label);
  Strings restricted;
  for (const Json& space :
       TRY(cluster.client.list(kube::namespaces, {.labels = label + " in (baseline,restricted)"}))) {
    if (name_of(space) == cluster.agent_namespace()) {
      return Findings{
          fault("pod-security",
                fmt::format("the namespace {} enforces {}, which refuses the agents' hostPath", name_of(space),
                            label_of(space, label)),
                fmt::format("label it {}=privileged, or set the chart's apis.localModelCache to false", label))};
    }
    if (label_of(space, label) == "restricted" && name_of(space) != cluster.ns) restricted.push_back(name_of(space));
  }
  if (restricted.empty()) {
    return Findings{ok("pod-security", "no namespace's label keeps endpoints from running as root")};
  }
  return Findings{ok("pod-security", fmt::format("endpoints in {} need a non-root image, or a runAsUser in {}",
                                                 list_some(restricted), api::security_context_annotation))};
}

}  // namespace davit::cli::doctor
