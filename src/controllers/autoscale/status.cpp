#include "controllers/autoscale/status.hpp"

#include <algorithm>

#include "api/endpoint.hpp"

namespace davit::controllers::autoscale {
namespace {

std::string with_warnings(std::string message, const Workload& workload) {
  for (const std::string& warning : workload.warnings) message += '\n' + warning;
  return message;
}

std::string held_because(const Workload& workload) {
  return "it will not shrink while its load is unknown: " + workload.metrics_error;
}

std::string share_note(const Workload& workload) {
  if (!workload.yields_to_other_role) return "";
  return fmt::format("; it is held to {}, since the other role needs its share of the room",
                     workload.replicas.value_or(0));
}

std::vector<Condition> variant_conditions(const Workload& workload, const ScaleHistory& history) {
  const std::string target = fmt::format("the {} {}", workload.reference.kind, workload.reference.key.name);
  if (workload.unresolved) {
    const bool is_taken = workload.unresolved->code == Code::already_exists;
    return {{"TargetResolved", false, is_taken ? "TargetTaken" : "TargetNotFound",
             fmt::format("{}: {}", target, workload.unresolved->text())},
            {"MetricsAvailable", false, "MetricsMissing", "there is no target to measure"},
            {"OptimizationReady", false, "InvalidConfiguration", "there is no target to size"}};
  }
  std::vector<Condition> conditions{{"TargetResolved", true, "TargetFound", "it sizes " + target}};
  if (workload.metrics_error.empty()) {
    conditions.push_back(
        {"MetricsAvailable", true, "MetricsFound", "it goes by " + workload.metric_source + ", read each second"});
    conditions.push_back(
        {"OptimizationReady", true, "OptimizationSucceeded",
         with_warnings(history.decision.empty() ? "the target has the size that its load needs" : history.decision,
                       workload)});
  } else {
    conditions.push_back({"MetricsAvailable", false,
                          workload.metrics_error.ends_with("stale") ? "MetricsStale" : "MetricsMissing",
                          workload.metrics_error});
    conditions.push_back(
        {"OptimizationReady", false, "MetricsUnavailable", with_warnings(held_because(workload), workload)});
  }
  if (!workload.foreign_scaler.empty()) {
    conditions.push_back(
        {"Actuating", false, "PublishingOnly",
         workload.foreign_scaler + " scales the target, so Davit only publishes wva_desired_replicas"});
  } else if (!history.write_error.empty()) {
    conditions.push_back({"Actuating", false, "ScaleFailed", history.write_error});
  } else {
    conditions.push_back({"Actuating", true, "Scaling", "Davit sets the target's replicas" + share_note(workload)});
  }
  return conditions;
}

}  // namespace

Json render_variant_status(const Workload& workload, const ScaleHistory& history, WallTime now) {
  const api::VariantAutoscaling::Status& before = workload.variant->status;
  Json status{
      {"actuation", {{"applied", workload.target != nullptr && workload.replicas == workload.target->desired()}}}};
  for (const Condition& condition : variant_conditions(workload, history)) {
    status["conditions"].push_back(api::write_condition(condition, before.conditions, now));
    status["conditions"].back()["observedGeneration"] = workload.owner->generation;
  }
  if (!workload.replicas) return status;

  const bool is_same = before.desired_replicas == *workload.replicas && !before.last_run_time.empty();
  Json allocation{{"numReplicas", *workload.replicas},
                  {"lastRunTime", is_same ? before.last_run_time : format_time(now)}};
  set_unless_empty(allocation, "accelerator", workload.accelerator());
  status["desiredOptimizedAlloc"] = std::move(allocation);
  return status;
}

Condition foreign_scaler_condition(const std::string& foreign_scaler) {
  return {std::string(api::autoscaling_condition), false, std::string(api::foreign_autoscaler_reason),
          foreign_scaler + " sets the replica count"};
}

Condition role_condition(const Workload& workload, const ScaleHistory& history) {
  if (!workload.foreign_scaler.empty()) return foreign_scaler_condition(workload.foreign_scaler);
  const auto condition = [&](bool holds, std::string reason, std::string message) {
    return Condition{std::string(api::autoscaling_condition), holds, std::move(reason),
                     with_warnings(std::move(message), workload)};
  };
  if (!workload.replicas) return condition(false, "Pending", "waiting for the Deployment");
  if (!history.write_error.empty()) return condition(false, "ScaleFailed", history.write_error);
  if (!workload.metrics_error.empty()) return condition(false, "MetricsUnavailable", held_because(workload));
  const std::string owner = workload.variant ? "the VariantAutoscaling " + workload.owner->key.name
                                             : std::string(workload.endpoint->role_at(workload.reference.key).field);
  return condition(workload.warnings.empty(), workload.warnings.empty() ? "Active" : "SettingsUnused",
                   fmt::format("{} keeps from {} to {} replicas, by {}{}", owner, workload.scaling.min_replicas,
                               workload.scaling.max_replicas, workload.metric_source, share_note(workload)));
}

// A gateway holds requests for a model that has no decoder only if Davit would start one, which it tells by the reason.
// So decoders that are left to another give the reason. Otherwise a fault does, and last a prefill role that is.
Condition endpoint_condition(const std::map<api::Role, Condition>& roles) {
  const auto weight = [](const auto& entry) {
    const auto& [role, condition] = entry;
    if (condition.reason == api::foreign_autoscaler_reason) return role == api::Role::prefill ? 0 : 3;
    return condition.holds ? 1 : 2;
  };
  Condition whole = std::ranges::max_element(roles, {}, weight)->second;
  Strings parts;
  for (const auto& [role, condition] : roles) parts.push_back(api::autoscaling_heading(role) + condition.message);
  whole.message = join(parts, "\n");
  return whole;
}

}  // namespace davit::controllers::autoscale
