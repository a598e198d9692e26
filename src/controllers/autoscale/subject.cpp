#include "controllers/autoscale/subject.hpp"

#include <algorithm>

namespace davit::controllers::autoscale {
namespace {

Subject subject_of(const kube::Object& object, api::ScaleTarget reference) {
  Subject subject{.object = object, .reference = std::move(reference)};
  const Result<api::ScalingSettings> settings = api::read_scaling_settings(*object);
  if (settings) subject.settings = *settings;
  if (!settings) subject.faults.push_back(settings.error().text());
  return subject;
}

Subject read_variant(const kube::Object& object, const Orders& orders) {
  Subject subject = subject_of(object, api::read_scale_target(*object));
  const Json& spec = at(*object, "spec");
  subject.model = text_at(spec, "modelID");
  subject.scaling = api::read_auto_scaling({{"minReplicaCount", integer_at(spec, "minReplicas", 1)},
                                            {"maxReplicaCount", integer_at(spec, "maxReplicas", 2)}});
  subject.scaling.cooldown = subject.settings.idle_timeout;
  subject.scaling.initial_cooldown = 0s;
  subject.scaling.down_delay = subject.settings.down_delay;
  // A price of nothing would make any number of replicas as good as the fewest.
  subject.price = std::clamp(parse_number<double>(text_at(spec, "variantCost")).value_or(10), 1e-4, 1e12);
  const ObjectKey& key = subject.reference.key;
  if (subject.reference.identity() == api::ScaleTarget{.kind = "Deployment", .key = key}.identity()) {
    subject.endpoint = orders.find_endpoint(key);
  }
  return subject;
}

Subject read_endpoint(const kube::Object& object) {
  Subject subject = subject_of(object, {.kind = "Deployment", .key = key_of(*object)});
  subject.model = text_at(*object, "spec.modelName");
  subject.scaling = api::read_auto_scaling(at(*object, "spec.autoScalingSpec"));
  subject.endpoint = object;
  return subject;
}

bool holds(const scaling::Demand& demand, const Subject& subject) {
  if (demand.ns != subject.reference.key.ns) return false;
  if (subject.endpoint) {
    return std::ranges::count(demand.endpoints, name_of(*subject.endpoint), &scaling::EndpointDemand::name) > 0;
  }
  const auto is_there = [&](const kube::Object& pod) {
    return std::ranges::count(demand.replicas, name_of(*pod), &scaling::ReplicaDemand::name) > 0;
  };
  return std::ranges::count(demand.models, subject.model) > 0 ||
         std::ranges::any_of(subject.target->census().serving, is_there);
}

}  // namespace

std::vector<Subject> list_subjects(const Orders& orders) {
  std::map<std::string, std::string> rivals;
  for (const kube::Object& rival : orders.rivals) {
    rivals.emplace(api::read_scale_target(*rival).identity(),
                   fmt::format("the {} {}", text_at(*rival, "kind"), name_of(*rival)));
  }
  std::vector<Subject> subjects;
  std::map<std::string, std::string> owners;
  const auto add = [&](Subject subject) {
    const std::string target = subject.reference.identity();
    if (const auto rival = rivals.find(target); rival != rivals.end()) subject.rival = rival->second;
    const auto [owner, is_first] = owners.try_emplace(target, name_of(*subject.object));
    if (!is_first) {
      subject.unresolved =
          Error{Code::already_exists, fmt::format("the VariantAutoscaling {} has the same target", owner->second)};
    }
    if (!is_deleting(*subject.object) && (is_first || subject.is_variant())) subjects.push_back(std::move(subject));
  };
  for (const kube::Object& variant : orders.variants) add(read_variant(variant, orders));
  for (const kube::Object& endpoint : orders.endpoints) add(read_endpoint(endpoint));
  return subjects;
}

std::optional<scaling::Demand> Round::demand_for(std::span<Subject* const> subjects) const {
  std::optional<scaling::Demand> total;
  for (const scaling::Demand& demand : heard.pools) {
    if (std::ranges::none_of(subjects, [&](const Subject* subject) { return holds(demand, *subject); })) continue;
    total ? total->add(demand) : void(total = demand);
  }
  return total;
}

std::string Round::silence() const { return heard.silent == 0 ? "" : "a gateway is silent"; }

std::vector<scaling::EngineLoad> read_engines(Subject& subject, const Round& round, bool are_required) {
  std::vector<scaling::EngineLoad> loads;
  if (subject.endpoint && !flag_at(*subject.endpoint, "spec.metrics.enabled", true)) {
    if (are_required) subject.blind_spot = "no gateway reports its traffic, and its metrics are turned off";
    return loads;
  }
  for (const kube::Object& pod : subject.target->census().serving) {
    const auto latest = round.sources.read_engine(pod);
    if (latest.outcome && *latest.outcome) {
      loads.push_back(**latest.outcome);
      subject.worth[name_of(*pod)] = loads.back().running + loads.back().waiting;
    } else if (subject.blind_spot.empty() && (are_required || latest.has_ever_answered)) {
      subject.blind_spot =
          fmt::format("{}: {}", name_of(*pod),
                      latest.outcome ? latest.outcome->error().message : "its metrics have yet to be read");
    }
  }
  return loads;
}

}  // namespace davit::controllers::autoscale
