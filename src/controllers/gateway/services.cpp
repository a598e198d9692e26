#include "controllers/gateway/services.hpp"

#include <random>

#include "api/child_names.hpp"
#include "base/log.hpp"

namespace davit::controllers::gateway {
namespace {

using gateway_api::first_target_port;
using gateway_api::last_target_port;

// A tenant's entries count only where Davit and the administrator have none.
StringMap with_tenants(StringMap own, const StringMap& tenants) {
  for (const auto& entry : tenants) {
    if (!entry.first.starts_with("davit.dev/")) own.insert(entry);
  }
  return own;
}

Json render_metadata(const gateway_api::Gateway& gateway, const Options& options) {
  const ObjectKey& key = gateway.metadata.key;
  StringMap annotations = options.service_annotations;
  annotations[std::string(gateway_api::gateway_annotation)] = key.text();
  const StringMap labels{{std::string(gateway_api::gateway_service_label), "true"},
                         {"gateway.networking.k8s.io/gateway-name", api::label_value_for(key.name)}};
  return {{"labels", with_tenants(labels, gateway.labels)},
          {"annotations", with_tenants(annotations, gateway.annotations)}};
}

std::uint16_t any_target_port() {
  std::random_device source;
  return std::uniform_int_distribution(first_target_port, last_target_port)(source);
}

}  // namespace

Services::Services(const kube::Client& client, const Options& options, const gateway_api::Watches& watches)
    : client_(client),
      options_(options),
      watches_(watches),
      last_given_(any_target_port()),
      children_(client, kube::services, {options.own_service.ns, std::string(gateway_api::gateway_service_label)},
                [](const api::ObjectMeta& /*service*/) {}) {}

std::map<ObjectKey, Result<>> Services::converge(const gateway_api::Translation& translation, const Json& owner) {
  std::set<Exposure> wanted;
  for (const auto& [key, gateway] : translation.gateways) {
    for (const auto& [number, port] : gateway.ports) wanted.emplace(service_name_for(*gateway.object), number);
  }
  std::erase_if(target_ports_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  for (const auto& service : watches_.own_services().all()) {
    const ObjectKey& key = service->metadata.key;
    for (const gateway_api::ServicePort& port : service->ports) {
      target_ports_.try_emplace({key.name, port.port}, port.target_port);
    }
    if (const auto next = wanted.lower_bound({key.name, 0}); next != wanted.end() && next->first == key.name) continue;
    const Result<> removed = kube::ignore_missing(client_.remove(kube::services, key, {.uid = service->metadata.uid}));
    if (!removed) log::warning("cannot remove the Service {} yet: {}", key.text(), removed.error().text());
  }

  std::map<ObjectKey, Result<>> outcomes;
  for (const auto& [key, gateway] : translation.gateways) {
    if (!gateway.ports.empty()) outcomes[key] = ensure(gateway, owner);
  }
  return outcomes;
}

Result<> Services::ensure(const gateway_api::TranslatedGateway& gateway, const Json& owner) {
  const std::string name = service_name_for(*gateway.object);
  Json spec{{"type", options_.service_type}, {"selector", at(owner, "spec.selector")}};
  set_unless_empty(spec, "ipFamilyPolicy", at(owner, "spec.ipFamilyPolicy"));
  set_unless_empty(spec, "loadBalancerClass", options_.load_balancer_class);
  for (const auto& [number, port] : gateway.ports) {
    const std::uint16_t target = TRY(target_port_for({name, number}));
    spec["ports"].push_back({{"name", fmt::format("{}-{}", port.is_tls ? "https" : "http", number)},
                             {"port", number},
                             {"targetPort", target},
                             {"protocol", "TCP"}});
  }
  const api::ObjectMeta owner_metadata = api::ObjectMeta::read(owner);
  const Json content{{"metadata", render_metadata(*gateway.object, options_)}, {"spec", spec}};
  return children_.ensure(child_of(owner_metadata, kube::services, {options_.own_service.ns, name}, content),
                          owner_metadata);
}

Result<std::uint16_t> Services::target_port_for(const Exposure& exposure) {
  if (const auto known = target_ports_.find(exposure); known != target_ports_.end()) return known->second;
  std::set<std::uint16_t> taken;
  for (const auto& [other, target] : target_ports_) taken.insert(target);
  for (int tried = first_target_port; tried <= last_target_port; ++tried) {
    last_given_ = last_given_ < last_target_port ? last_given_ + 1 : first_target_port;
    if (!taken.contains(last_given_)) return target_ports_[exposure] = last_given_;
  }
  return fail(Code::too_large, "all Gateways together can have {} ports", last_target_port - first_target_port + 1);
}

}  // namespace davit::controllers::gateway
