#include "controllers/endpoint/status.hpp"

#include <algorithm>

#include "controllers/endpoint/notices.hpp"

namespace davit::controllers::endpoint {
namespace {

Json conditions(const Json& object, const Findings& findings, const Observed& observed, WallTime now) {
  const State& state = findings.state;
  const std::int64_t serving = count_serving(observed);
  std::vector<Condition> all{
      serving > 0 && !is_deleting(object)
          ? Condition{"Ready", true, "Serving", counted(serving, "replica") + " serving"}
          : Condition{"Ready", false, state.reason, std::string(cut(state.message, '\n').first)}};
  // Upstream has a condition for each state, and leaves earlier ones true. Here only the present one is.
  for (const std::string name : {"DeploymentInProgress", "DeploymentComplete", "DeploymentFailed"}) {
    if (name != state.name) all.push_back({name, false, state.name, ""});
  }
  all.insert(all.begin() + 1, {state.name, true, state.reason, state.message});
  all.insert(all.end(), findings.notices.begin(), findings.notices.end());
  all.insert(all.end(), findings.exposed.conditions.begin(), findings.exposed.conditions.end());

  Json entries;
  for (const Condition& condition : all) {
    entries.push_back(write_condition(condition, object, now));
    entries.back()["observedGeneration"] = integer_at(object, "metadata.generation");
  }
  return entries;
}

Json deployment_status(const Json& object, const State& state, const Observed& observed, WallTime now) {
  const Json& before = at(object, "status.deploymentStatus");
  Json status{{"name", name_of(object)},
              {"deploymentObjectOverallState", state.name},
              {"reason", observed.deployment ? "NativeDeploymentObjectFound" : "NativeDeploymentObjectNotFound"},
              {"message", cut(state.message, '\n').first},
              {"lastUpdated", text_at(before, "lastUpdated")}};
  if (observed.deployment) {
    const Json& native = at(*observed.deployment, "status");
    for (const char* count : {"replicas", "readyReplicas", "availableReplicas", "unavailableReplicas",
                              "updatedReplicas", "observedGeneration"}) {
      status["status"][count] = integer_at(native, count);
    }
    set_unless_empty(status["status"], "conditions", at(native, "conditions"));
  }
  if (status != before) status["lastUpdated"] = format_time(now);
  return status;
}

Json metrics_status(const api::EngineMetrics& metrics, const std::string& error) {
  if (!metrics.enabled) return {{"enabled", false}, {"state", "Disabled"}};
  Json status{{"enabled", true},
              {"state", error.empty() ? "Enabled" : "Failed"},
              {"metricsScrapeIntervalSeconds", metrics.interval_seconds},
              {"modelMetrics", {{"path", metrics.path}, {"port", metrics.port}}}};
  set_unless_empty(status, "errorMessage", error);
  return status;
}

std::string_view registration_state(const Json& object, const State& state, const Observed& observed) {
  if (is_deleting(object)) return "DeletionInProgress";
  if (state.name == "DeploymentComplete" || count_serving(observed) > 0) return "CreationCompleted";
  return state.name == "DeploymentFailed" ? "CreationFailed" : "CreationInProgress";
}

Json sagemaker_status(const Json& object, const api::Endpoint& endpoint, const Findings& findings,
                      const Observed& observed) {
  if (std::ranges::count(findings.notices, name_taken_reason, &Condition::reason) > 0) {
    return {{"state", "CreationFailed"}};
  }
  const std::string version = endpoint.model_version.empty() ? "" : '/' + endpoint.model_version;
  return {{"state", registration_state(object, findings.state, observed)},
          {"endpointArn", api::local_arn("endpoint", endpoint.endpoint_name)},
          {"configArn", api::local_arn("endpoint-config", endpoint.key.name)},
          {"modelArn", api::local_arn("model", endpoint.model + version)}};
}

}  // namespace

Json render_status(const Json& object, const Findings& findings, const Observed& observed, WallTime now) {
  const api::Endpoint endpoint = api::read_endpoint(object);
  Json status{
      {"state", findings.state.name},
      {"observedGeneration", integer_at(object, "metadata.generation")},
      {"replicas", observed.deployment ? integer_at(*observed.deployment, "status.replicas") : 0},
      {"selector", fmt::format("{}={},{}", api::endpoint_label, endpoint.key.name, api::endpoint_children_selector)},
      {"conditions", conditions(object, findings, observed, now)},
      {"deploymentStatus", deployment_status(object, findings.state, observed, now)},
      {"metricsStatus", metrics_status(endpoint.metrics, findings.metrics_error)}};
  if (!endpoint.endpoint_name.empty()) {
    status["endpoints"]["sagemaker"] = sagemaker_status(object, endpoint, findings, observed);
  }
  set_unless_empty(status, "tlsCertificate", findings.exposed.certificate);
  set_unless_empty(status, "dnsStatus", findings.exposed.dns);
  return status;
}

}  // namespace davit::controllers::endpoint
