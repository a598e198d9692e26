#include "controllers/endpoint/status.hpp"

#include <algorithm>

#include "controllers/endpoint/advisories.hpp"

namespace davit::controllers::endpoint {
namespace {

Condition ready(const api::EndpointConfig& config, const State& state, const ObservedRoles& roles, WallTime now) {
  const std::int64_t answering = config.metadata.is_deleting() ? 0 : count_answering(roles, now);
  if (answering > 0) {
    return {"Ready", true, "Serving", counted(answering, config.roles ? "decoder" : "replica") + " serving"};
  }
  if (state.reason == "Success" && state.name == "DeploymentComplete" && count_serving(roles.decode) > 0) {
    return {"Ready", false, "NoPrefill", "SGLang's decoders cannot work alone, and prefill has no replica"};
  }
  return {"Ready", false, state.reason, std::string(cut(state.message, '\n').first)};
}

Json conditions(const api::EndpointConfig& config, const StatusInputs& inputs, const ObservedRoles& roles,
                WallTime now) {
  const State& state = inputs.state;
  std::vector<Condition> all{ready(config, state, roles, now)};
  // Upstream has a condition for each state, and leaves earlier ones true. Here only the present one is.
  for (const std::string name : {"DeploymentInProgress", "DeploymentComplete", "DeploymentFailed"}) {
    if (name != state.name) all.push_back({name, false, state.name, ""});
  }
  all.insert(all.begin() + 1, {state.name, true, state.reason, state.message});
  if (config.roles) all.push_back(describe_roles(*config.roles, roles));
  all.insert(all.end(), inputs.advisories.begin(), inputs.advisories.end());
  all.insert(all.end(), inputs.exposure_report.conditions.begin(), inputs.exposure_report.conditions.end());

  Json entries;
  for (const Condition& condition : all) {
    entries.push_back(api::write_condition(condition, config.status.conditions, now));
    entries.back()["observedGeneration"] = config.metadata.generation;
  }
  return entries;
}

Json deployment_status(const api::EndpointConfig& config, const State& state, const Observed& observed, WallTime now) {
  const Json& before = config.deployment_status_json();
  Json status{{"name", api::deployment_name_for(config.metadata.key.name)},
              {"deploymentObjectOverallState", state.name},
              {"reason", observed.deployment ? "NativeDeploymentObjectFound" : "NativeDeploymentObjectNotFound"},
              {"message", cut(state.message, '\n').first},
              {"lastUpdated", text_at(before, "lastUpdated")}};
  if (observed.deployment) {
    const api::Deployment::Status& native = observed.deployment->status;
    status["status"] = {{"replicas", native.replicas},
                        {"readyReplicas", native.ready_replicas},
                        {"availableReplicas", native.available_replicas},
                        {"unavailableReplicas", native.unavailable_replicas},
                        {"updatedReplicas", native.updated_replicas},
                        {"observedGeneration", native.observed_generation}};
    set_unless_empty(status["status"], "conditions", native.verbatim_conditions);
  }
  if (status != before) status["lastUpdated"] = format_time(now);
  return status;
}

Json metrics_status(const api::MetricsSettings& metrics, const std::string& error) {
  if (!metrics.enabled) return {{"enabled", false}, {"state", "Disabled"}};
  Json status{{"enabled", true},
              {"state", error.empty() ? "Enabled" : "Failed"},
              {"metricsScrapeIntervalSeconds", metrics.interval_seconds},
              {"modelMetrics", {{"path", metrics.path}, {"port", metrics.port}}}};
  set_unless_empty(status, "errorMessage", error);
  return status;
}

std::string_view registration_state(const api::EndpointConfig& config, const State& state, const Observed& observed) {
  if (config.metadata.is_deleting()) return "DeletionInProgress";
  if (state.name == "DeploymentComplete" || count_serving(observed) > 0) return "CreationCompleted";
  return state.name == "DeploymentFailed" ? "CreationFailed" : "CreationInProgress";
}

Json sagemaker_status(const api::EndpointConfig& config, const StatusInputs& inputs, const Observed& observed) {
  if (std::ranges::count(inputs.advisories, name_taken_reason, &Condition::reason) > 0) {
    return {{"state", "CreationFailed"}};
  }
  const api::Endpoint& endpoint = config.endpoint;
  const std::string version = endpoint.model_version.empty() ? "" : '/' + endpoint.model_version;
  return {{"state", registration_state(config, inputs.state, observed)},
          {"endpointArn", api::local_arn("endpoint", endpoint.endpoint_name)},
          {"configArn", api::local_arn("endpoint-config", endpoint.key.name)},
          {"modelArn", api::local_arn("model", endpoint.model + version)}};
}

}  // namespace

Json render_status(const api::EndpointConfig& config, const StatusInputs& inputs, const ObservedRoles& roles,
                   WallTime now) {
  const Observed observed = roles.together();
  const api::Endpoint& endpoint = config.endpoint;
  Json status{{"state", inputs.state.name},
              {"observedGeneration", config.metadata.generation},
              {"replicas", observed.deployment ? observed.deployment->status.replicas : 0},
              {"selector", fmt::format("{}={},{}", api::endpoint_label, api::label_value_for(endpoint.key.name),
                                       api::endpoint_children_selector)},
              {"conditions", conditions(config, inputs, roles, now)},
              {"deploymentStatus", deployment_status(config, inputs.state, observed, now)},
              {"metricsStatus", metrics_status(endpoint.metrics, inputs.metrics_error)}};
  if (!endpoint.endpoint_name.empty()) {
    status["endpoints"]["sagemaker"] = sagemaker_status(config, inputs, roles.decode);
  }
  if (inputs.exposure_report.certificate) status["tlsCertificate"] = inputs.exposure_report.certificate->json();
  if (inputs.exposure_report.dns) status["dnsStatus"] = inputs.exposure_report.dns->json();
  return status;
}

}  // namespace davit::controllers::endpoint
