#include "controllers/autoscale/status.hpp"

#include "api/endpoint.hpp"

namespace davit::controllers::autoscale {
namespace {

std::string with_warnings(std::string message, const Workload& workload) {
  for (const std::string& fault : workload.warnings) message += '\n' + fault;
  return message;
}

std::string held_because(const Workload& workload) {
  return "it will not shrink while its load is unknown: " + workload.metrics_error;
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
    conditions.push_back({"Actuating", true, "Scaling", "Davit sets the target's replicas"});
  }
  return conditions;
}

}  // namespace

std::string accelerator_of(const Workload& workload) {
  if (workload.target != nullptr && !workload.target->accelerator().empty()) return workload.target->accelerator();
  return label_of(*workload.object, "inference.optimization/acceleratorName");
}

Json render_variant_status(const Workload& workload, const ScaleHistory& history, WallTime now) {
  const Json& object = *workload.object;
  Json status{
      {"actuation", {{"applied", workload.target != nullptr && workload.replicas == workload.target->desired()}}}};
  for (const Condition& condition : variant_conditions(workload, history)) {
    status["conditions"].push_back(write_condition(condition, object, now));
    status["conditions"].back()["observedGeneration"] = integer_at(object, "metadata.generation");
  }
  if (!workload.replicas) return status;
  const Json& before = at(object, "status.desiredOptimizedAlloc");
  const bool is_same = integer_at(before, "numReplicas", -1) == *workload.replicas;
  Json allocation{{"numReplicas", *workload.replicas},
                  {"lastRunTime", is_same ? text_at_or(before, "lastRunTime", format_time(now)) : format_time(now)}};
  set_unless_empty(allocation, "accelerator", accelerator_of(workload));
  status["desiredOptimizedAlloc"] = std::move(allocation);
  return status;
}

Condition left_to(const std::string& foreign_scaler) {
  return {std::string(api::autoscaling_condition), false, std::string(api::foreign_autoscaler_reason),
          foreign_scaler + " sets the replica count"};
}

Condition endpoint_condition(const Workload& workload, const ScaleHistory& history) {
  if (!workload.foreign_scaler.empty()) return left_to(workload.foreign_scaler);
  const auto condition = [&](bool holds, std::string reason, std::string message) {
    return Condition{std::string(api::autoscaling_condition), holds, std::move(reason),
                     with_warnings(std::move(message), workload)};
  };
  if (!workload.replicas) return condition(false, "Pending", "waiting for the Deployment");
  if (!history.write_error.empty()) return condition(false, "ScaleFailed", history.write_error);
  if (!workload.metrics_error.empty()) return condition(false, "MetricsUnavailable", held_because(workload));
  const std::string owner =
      workload.is_variant() ? "the VariantAutoscaling " + name_of(*workload.object) : "autoScalingSpec";
  return condition(workload.warnings.empty(), workload.warnings.empty() ? "Active" : "SettingsUnused",
                   fmt::format("{} keeps from {} to {} replicas, by {}", owner, workload.scaling.least,
                               workload.scaling.most, workload.metric_source));
}

metrics::Page write_gauges(const std::vector<Workload>& workloads, const ScaleHistories& histories,
                           const metrics::LatencyHistogram& rounds) {
  std::vector<const Workload*> variants;
  std::set<ObjectKey> models;
  for (const Workload& workload : workloads) {
    if (!workload.is_variant() || !workload.replicas) continue;
    variants.push_back(&workload);
    models.insert({namespace_of(*workload.object), workload.model});
  }
  metrics::Page page;
  const auto each = [&](std::string_view name, std::string_view help, double (*value)(double desired, double current)) {
    page.gauge(name, help);
    for (const Workload* variant : variants) {
      page.sample({{"variant_name", name_of(*variant->object)},
                   {"namespace", namespace_of(*variant->object)},
                   {"accelerator_type", accelerator_of(*variant)}},
                  value(*variant->replicas, variant->target->desired()));
    }
  };
  each("wva_desired_replicas", "The replicas that a variant should have.",
       [](double desired, double /*current*/) { return desired; });
  each("wva_current_replicas", "The replicas that its target has been asked for.",
       [](double /*desired*/, double current) { return current; });
  each("wva_desired_ratio", "The first over the second, or over 1 if that is 0.",
       [](double desired, double current) { return desired / std::max(current, 1.0); });
  page.counter("wva_replica_scaling_total", "Changes in the replicas that a variant should have.");
  for (const Workload* variant : variants) {
    for (const auto& [kind, count] : histories.at(uid_of(*variant->object)).changes) {
      page.sample({{"variant_name", name_of(*variant->object)},
                   {"namespace", namespace_of(*variant->object)},
                   {"direction", kind.first},
                   {"reason", kind.second}},
                  count);
    }
  }
  page.gauge("wva_models_processed", "Models that have variants.").sample({}, static_cast<double>(models.size()));
  page.histogram("wva_optimization_duration_seconds", "The time for sizing everything once.")
      .sample({{"status", "success"}}, rounds);
  return page;
}

}  // namespace davit::controllers::autoscale
