#include "controllers/autoscale/report.hpp"

#include "api/endpoint.hpp"

namespace davit::controllers::autoscale {
namespace {

std::string with_faults(std::string message, const Subject& subject) {
  for (const std::string& fault : subject.faults) message += '\n' + fault;
  return message;
}

std::string held_because(const Subject& subject) {
  return "it will not shrink while its load is unknown: " + subject.blind_spot;
}

std::vector<Condition> variant_conditions(const Subject& subject, const Ledger& ledger) {
  const std::string target = fmt::format("the {} {}", subject.reference.kind, subject.reference.key.name);
  if (subject.unresolved) {
    const bool is_taken = subject.unresolved->code == Code::already_exists;
    return {{"TargetResolved", false, is_taken ? "TargetTaken" : "TargetNotFound",
             fmt::format("{}: {}", target, subject.unresolved->text())},
            {"MetricsAvailable", false, "MetricsMissing", "there is no target to measure"},
            {"OptimizationReady", false, "InvalidConfiguration", "there is no target to size"}};
  }
  std::vector<Condition> conditions{{"TargetResolved", true, "TargetFound", "it sizes " + target}};
  if (subject.blind_spot.empty()) {
    conditions.push_back(
        {"MetricsAvailable", true, "MetricsFound", "it goes by " + subject.signal + ", read each second"});
    conditions.push_back(
        {"OptimizationReady", true, "OptimizationSucceeded",
         with_faults(ledger.decision.empty() ? "the target has the size that its load needs" : ledger.decision,
                     subject)});
  } else {
    conditions.push_back({"MetricsAvailable", false,
                          subject.blind_spot.ends_with("stale") ? "MetricsStale" : "MetricsMissing",
                          subject.blind_spot});
    conditions.push_back(
        {"OptimizationReady", false, "MetricsUnavailable", with_faults(held_because(subject), subject)});
  }
  if (!subject.rival.empty()) {
    conditions.push_back({"Actuating", false, "PublishingOnly",
                          subject.rival + " scales the target, so Davit only publishes wva_desired_replicas"});
  } else if (!ledger.write_fault.empty()) {
    conditions.push_back({"Actuating", false, "ScaleFailed", ledger.write_fault});
  } else {
    conditions.push_back({"Actuating", true, "Scaling", "Davit sets the target's replicas"});
  }
  return conditions;
}

}  // namespace

std::string accelerator_of(const Subject& subject) {
  if (subject.target != nullptr && !subject.target->accelerator().empty()) return subject.target->accelerator();
  return label_of(*subject.object, "inference.optimization/acceleratorName");
}

Json render_variant_status(const Subject& subject, const Ledger& ledger, WallTime now) {
  const Json& object = *subject.object;
  Json status{{"actuation", {{"applied", subject.target != nullptr && subject.replicas == subject.target->desired()}}}};
  for (const Condition& condition : variant_conditions(subject, ledger)) {
    status["conditions"].push_back(write_condition(condition, object, now));
    status["conditions"].back()["observedGeneration"] = integer_at(object, "metadata.generation");
  }
  if (!subject.replicas) return status;
  const Json& before = at(object, "status.desiredOptimizedAlloc");
  const bool is_same = integer_at(before, "numReplicas", -1) == *subject.replicas;
  Json allocation{{"numReplicas", *subject.replicas},
                  {"lastRunTime", is_same ? text_at_or(before, "lastRunTime", format_time(now)) : format_time(now)}};
  set_unless_empty(allocation, "accelerator", accelerator_of(subject));
  status["desiredOptimizedAlloc"] = std::move(allocation);
  return status;
}

Condition left_to(const std::string& rival) {
  return {std::string(api::autoscaling_condition), false, std::string(api::foreign_autoscaler_reason),
          rival + " sets the replica count"};
}

Condition endpoint_condition(const Subject& subject, const Ledger& ledger) {
  if (!subject.rival.empty()) return left_to(subject.rival);
  const auto condition = [&](bool holds, std::string reason, std::string message) {
    return Condition{std::string(api::autoscaling_condition), holds, std::move(reason),
                     with_faults(std::move(message), subject)};
  };
  if (!subject.replicas) return condition(false, "Pending", "waiting for the Deployment");
  if (!ledger.write_fault.empty()) return condition(false, "ScaleFailed", ledger.write_fault);
  if (!subject.blind_spot.empty()) return condition(false, "MetricsUnavailable", held_because(subject));
  const std::string owner =
      subject.is_variant() ? "the VariantAutoscaling " + name_of(*subject.object) : "autoScalingSpec";
  return condition(subject.faults.empty(), subject.faults.empty() ? "Active" : "SettingsUnused",
                   fmt::format("{} keeps from {} to {} replicas, by {}", owner, subject.scaling.least,
                               subject.scaling.most, subject.signal));
}

metrics::Page write_gauges(const std::vector<Subject>& subjects, const Ledgers& ledgers,
                           const metrics::LatencyHistogram& rounds) {
  std::vector<const Subject*> variants;
  std::set<ObjectKey> models;
  for (const Subject& subject : subjects) {
    if (!subject.is_variant() || !subject.replicas) continue;
    variants.push_back(&subject);
    models.insert({namespace_of(*subject.object), subject.model});
  }
  metrics::Page page;
  const auto each = [&](std::string_view name, std::string_view help, double (*value)(double desired, double current)) {
    page.gauge(name, help);
    for (const Subject* variant : variants) {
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
  for (const Subject* variant : variants) {
    for (const auto& [kind, count] : ledgers.at(uid_of(*variant->object)).changes) {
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
