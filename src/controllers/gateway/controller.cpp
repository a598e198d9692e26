#include "controllers/gateway/controller.hpp"

#include "controllers/gateway/status.hpp"

namespace davit::controllers::gateway {
namespace {

const ObjectKey all_gateways{.name = "Gateways"};
constexpr std::string_view own_class_name = "davit";

// One object's failure keeps no other waiting.
void note_failure(Result<> each, Result<>& outcome) {
  if (!each && each.error().code != Code::not_found) outcome = std::move(each);
}

}  // namespace

Controller::Controller(const kube::Client& client, Options options, std::function<void(PoolParents)> on_parents)
    : client_(client),
      options_(std::move(options)),
      on_parents_(std::move(on_parents)),
      watches_(client, {options_.own_service.ns, options_.has_pools, [this] { queue_.add(all_gateways); }}),
      certificates_(client, watches_),
      services_(client, options_, watches_),
      loop_(queue_, {.name = "serving", .reconcile = [this](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) {
                       return reconcile();
                     }}) {
  queue_.add(all_gateways);
}

Result<> Controller::reconcile() {
  queue_.add(all_gateways, certificate_interval);
  std::optional<gateway_api::Objects> objects = watches_.snapshot();
  if (!objects) return {};
  Result<> outcome;
  if (lacks_class(*objects)) {
    const Result<> created = create_class();
    // Until the watch shows it, its Gateways would seem to be nobody's, and lose their addresses.
    if (created || created.error().retryable()) return created;
    note_failure(created, outcome);
  }
  const bool has_gateways = std::ranges::any_of(
      objects->gateways, [&](const auto& gateway) { return objects->own_class_of(*gateway) != nullptr; });
  const Json owner = has_gateways ? TRY(client_.get(kube::services, options_.own_service)) : Json();
  note_failure(certificates_.converge(*objects, api::ObjectMeta::read(owner)), outcome);

  const gateway_api::Translation translation = gateway_api::translate(*objects);
  on_parents_({has_gateways, translation.pool_parents});
  note_failure(report(*objects, translation, services_.converge(translation, owner)), outcome);
  return outcome;
}

bool Controller::lacks_class(const gateway_api::Objects& objects) const {
  const auto is_named = [](const auto& each) { return each->metadata.key.name == own_class_name; };
  return !watches_.class_resource().plural.empty() && std::ranges::none_of(objects.classes, is_named);
}

Result<> Controller::create_class() const {
  const kube::Resource resource = watches_.class_resource();
  Json wanted = resource.stub({.name = std::string(own_class_name)});
  wanted["spec"] = {{"controllerName", own_controller_name}};
  const Result<Json> made = client_.create(resource, wanted);
  if (!made && made.error().code != Code::already_exists) return fail(made.error());
  return {};
}

Result<> Controller::report(const gateway_api::Objects& objects, const gateway_api::Translation& translation,
                            const std::map<ObjectKey, Result<>>& services) {
  replaced_earlier_ = std::exchange(replaced_, {});
  const WallTime now = WallClock::now();
  Result<> outcome;
  const auto write = [&](const kube::Resource& resource, const auto& object, const Json& status) {
    note_failure(write_status(resource, object.metadata, object.status, status), outcome);
  };
  for (const auto& each : objects.classes) {
    if (each->is_own) write(watches_.class_resource(), *each, render_status(*each, now));
  }
  for (const auto& [key, gateway] : translation.gateways) {
    const auto ensured = services.find(key);
    const auto service = ensured != services.end() ? watches_.find_service(*gateway.object) : nullptr;
    ObservedService observed{.addresses = service ? service->addresses : Strings()};
    if (ensured != services.end() && !ensured->second) {
      const Error& error = ensured->second.error();
      if (error.retryable()) {
        outcome = ensured->second;
        continue;
      }
      observed.fault = "its Service cannot be written: " + error.text();
    }
    write(watches_.gateway_resource(), *gateway.object, render_status(gateway, observed, now));
  }
  const kube::Resource routes = watches_.route_resource();
  for (const auto& route : translation.routes) write(routes, *route.object, render_status(route, now));
  return outcome;
}

// The write carries the object's version, so it cannot undo another controller's.
Result<> Controller::write_status(const kube::Resource& resource, const api::ObjectMeta& metadata, const Json& before,
                                  const Json& status) {
  if (status == before) return {};
  const std::string version = metadata.uid + metadata.resource_version;
  if (!replaced_earlier_.contains(version)) {
    const Json patch{{"metadata", {{"resourceVersion", metadata.resource_version}}}, {"status", status}};
    TRY(client_.merge_patch(resource, metadata.key, patch, "status"));
  }
  replaced_.insert(version);
  return {};
}

}  // namespace davit::controllers::gateway
