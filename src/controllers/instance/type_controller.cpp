#include "controllers/instance/type_controller.hpp"

#include <algorithm>

#include "api/model_cache.hpp"
#include "api/pod.hpp"
#include "controllers/instance/capacity.hpp"

namespace davit::controllers::instance {
namespace {

// In a large cluster some pod is always changing.
constexpr Duration pods_interval = 1s;
constexpr Duration idle_interval = 30s;

void trim_node(Json& node) {
  const Json ready{{"type", "Ready"}, {"status", text_at(condition_of(node, "Ready"), "status")}};
  node["status"] = {{"conditions", Json::array({ready})},
                    {"allocatable", at(node, "status.allocatable")},
                    {"addresses", at(node, "status.addresses")}};
}

// The one machine's pods name no node.
void trim_pod(Json& pod, bool has_nodes) {
  const bool is_placed = condition_holds(pod, "PodScheduled") && !api::has_ended(pod);
  const std::string node = has_nodes ? text_at(pod, "spec.nodeName") : std::string(api::local_node);
  pod = {{"metadata", {{"name", name_of(pod)}, {"namespace", namespace_of(pod)}, {"resourceVersion", version_of(pod)}}},
         {"node", is_placed ? node : ""},
         {"requests", requests_of(pod)}};
}

}  // namespace

TypeController::TypeController(const kube::Client& client, const Options& options, const Settings& settings,
                               const std::function<void()>& on_change)
    : client_(client),
      options_(options),
      settings_(settings),
      types_(client, kube::instance_types,
             {.on_change =
                  [this, on_change](const Json& type) {
                    queue_.add({});
                    if (const kube::Object now = types_.get(key_of(type));
                        !now || at(*now, "status").is_null() || at(*now, "spec") != at(type, "spec")) {
                      on_change();
                    }
                  }}),
      nodes_(client, kube::only_if(options.has_nodes(), {kube::nodes}),
             {.on_change =
                  [this, on_change](const Json& /*node*/) {
                    queue_.add({});
                    on_change();
                  },
              .trim = trim_node}),
      pods_(client, kube::pods,
            {.on_change = [this](const Json& /*pod*/) { queue_.add({}, pods_interval); },
             .index = [](const Json& pod) { return Strings{text_at(pod, "node")}; },
             .trim = [this](Json& pod) { trim_pod(pod, options_.has_nodes()); }}),
      loop_(queue_,
            {.name = "the instance types",
             .caches = watches(),
             .reconcile = [this](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) { return reconcile(); }}) {
  queue_.add({});
}

std::vector<const kube::Cache*> TypeController::watches() const {
  std::vector<const kube::Cache*> all = nodes_.caches();
  all.insert(all.end(), {&types_, &pods_, &settings_.cache()});
  return all;
}

std::vector<kube::Object> TypeController::nodes() const {
  return options_.has_nodes() ? nodes_.all() : std::vector{std::make_shared<const Json>(options_.machine)};
}

kube::Object TypeController::node(const std::string& name) const {
  if (options_.has_nodes()) return nodes_.caches().front()->get({.name = name});
  return name == api::local_node ? nodes().front() : nullptr;
}

std::vector<kube::Object> TypeController::nodes_of(const Json& type) const {
  std::vector<kube::Object> members = nodes();
  std::erase_if(members, [&](const kube::Object& node) { return !serves_type(*node, type); });
  return members;
}

Strings TypeController::names() const {
  Strings all;
  for (const kube::Object& type : types_.all()) all.push_back(name_of(*type));
  return all;
}

// A derived type stays when its last node goes, since Instances name it.
Result<> TypeController::reconcile() {
  queue_.add({}, idle_interval);
  std::map<std::string, Json> missing;
  for (const kube::Object& node : settings_.is_on(derived_types_setting) ? nodes() : std::vector<kube::Object>()) {
    for (const Json& derived : derive_types(*node)) {
      if (!type(name_of(derived))) missing[name_of(derived)] = derived;
    }
  }
  Result<> outcome;
  for (const auto& [name, derived] : missing) {
    const Result<Json> made = client_.create(kube::instance_types, derived);
    if (!made && made.error().code != Code::already_exists) outcome = fail(made.error());
  }
  for (const kube::Object& each : types_.all()) {
    if (Result<> counted = count(*each); !counted) outcome = std::move(counted);
  }
  return outcome;
}

Result<> TypeController::count(const Json& type) const {
  const std::vector<kube::Object> members = nodes_of(type);
  std::vector<NodeUsage> usable;
  for (const kube::Object& node : members) {
    if (!condition_holds(*node, "Ready") || flag_at(*node, "spec.unschedulable")) continue;
    NodeUsage& usage = usable.emplace_back(*node);
    for (const kube::Object& pod : pods_.find(name_of(*node))) {
      usage.pods.push_back(at(*pod, "requests").get<Requests>());
    }
  }
  Json updated = type;
  updated["status"] = render_type_status(type, usable);
  if (updated != type) TRY(client_.replace(kube::instance_types, updated, "status"));
  return {};
}

}  // namespace davit::controllers::instance
