#include "controllers/instance/type_controller.hpp"

#include <algorithm>

#include "api/model_cache.hpp"

namespace davit::controllers::instance {
namespace {

// In a large cluster some pod is always changing.
constexpr Duration pods_interval = 1s;
constexpr Duration idle_interval = 30s;

// The one machine's pods name no node.
Strings index_by_node(bool has_nodes, const PodUsage& pod) {
  if (!pod.is_placed) return {};
  return {has_nodes ? pod.node : std::string(api::local_node)};
}

}  // namespace

TypeController::TypeController(const kube::Client& client, const Options& options, const Settings& settings,
                               const std::function<void()>& on_change)
    : client_(client),
      options_(options),
      settings_(settings),
      types_(client, kube::instance_types,
             {.on_change =
                  [this, on_change](const api::InstanceType& type) {
                    queue_.add({});
                    if (const auto now = types_.get(type.metadata.key);
                        !now || now->stored.status().is_null() || now->spec != type.spec) {
                      on_change();
                    }
                  }}),
      nodes_(client, kube::only_if(options.has_nodes(), {kube::nodes}),
             {.on_change =
                  [this, on_change](const api::Node& /*node*/) {
                    queue_.add({});
                    on_change();
                  }}),
      pods_(client, kube::pods,
            {.on_change = [this](const PodUsage& /*pod*/) { queue_.add({}, pods_interval); },
             .index = std::bind_front(index_by_node, options.has_nodes())}),
      loop_(queue_,
            {.name = "the instance types",
             .caches = informers(),
             .reconcile = [this](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) { return reconcile(); }}) {
  queue_.add({});
}

std::vector<const kube::Informer*> TypeController::informers() const {
  std::vector<const kube::Informer*> all = nodes_.informers();
  all.insert(all.end(), {&types_, &pods_, &settings_.cache()});
  return all;
}

std::vector<api::NodePtr> TypeController::nodes() const {
  return options_.has_nodes() ? nodes_.all()
                              : std::vector{std::make_shared<const api::Node>(api::Node::read(options_.machine))};
}

api::NodePtr TypeController::node(const std::string& name) const {
  if (options_.has_nodes()) return nodes_.get({.name = name});
  return name == api::local_node ? nodes().front() : nullptr;
}

std::vector<api::NodePtr> TypeController::nodes_of(const api::InstanceType& type) const {
  std::vector<api::NodePtr> members = nodes();
  std::erase_if(members, [&](const api::NodePtr& node) { return !serves_type(*node, type); });
  return members;
}

Strings TypeController::names() const {
  Strings all;
  for (const auto& type : types_.all()) all.push_back(type->metadata.key.name);
  return all;
}

// A derived type stays when its last node goes, since Instances name it.
Result<> TypeController::reconcile() {
  queue_.add({}, idle_interval);
  std::map<std::string, Json> missing;
  for (const api::NodePtr& node : settings_.is_on(derived_types_setting) ? nodes() : std::vector<api::NodePtr>()) {
    for (const Json& derived : derive_types(*node)) {
      if (!type(name_of(derived))) missing[name_of(derived)] = derived;
    }
  }
  Result<> outcome;
  for (const auto& [name, derived] : missing) {
    const Result<Json> made = client_.create(kube::instance_types, derived);
    if (!made && made.error().code != Code::already_exists) outcome = fail(made.error());
  }
  for (const auto& each : types_.all()) {
    if (Result<> updated = update_status(*each); !updated) outcome = std::move(updated);
  }
  return outcome;
}

Result<> TypeController::update_status(const api::InstanceType& type) const {
  const std::vector<api::NodePtr> members = nodes_of(type);
  std::vector<NodeUsage> usable;
  for (const api::NodePtr& node : members) {
    if (!node->is_ready() || node->spec.unschedulable) continue;
    NodeUsage& usage = usable.emplace_back(*node);
    for (const auto& pod : pods_.find(node->metadata.key.name)) {
      usage.pods.push_back(pod->requests);
    }
  }
  if (Json status = render_type_status(type, usable); status != type.stored.status()) {
    TRY(client_.replace(kube::instance_types, type.stored.with_status(std::move(status)), "status"));
  }
  return {};
}

}  // namespace davit::controllers::instance
