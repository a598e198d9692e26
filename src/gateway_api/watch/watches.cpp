#include "gateway_api/watch/watches.hpp"

namespace davit::gateway_api {
namespace {

kube::Resource kind_of_api(std::string kind) { return {std::string(api_group), std::move(kind)}; }

template <class T>
Objects::List<T> oldest_first(const kube::Cache<T>& cache) {
  Objects::List<T> objects = cache.all();
  std::ranges::sort(objects, api::is_older, [](const auto& object) -> const auto& { return object->metadata; });
  return objects;
}

bool are_synced(const std::vector<const kube::Informer*>& informers) {
  return std::ranges::all_of(informers, &kube::Informer::is_synced);
}

}  // namespace

template <class T>
kube::CacheOptions<T> Watches::watching(const kube::Query& query) const {
  return {.query = query,
          .on_change = [this](const T& /*object*/) { options_.on_change(); },
          .on_synced =
              [this] {
                if (awaits_lists_) options_.on_change();
              }};
}

Watches::Watches(const kube::Client& client, Options options)
    : client_(client),
      options_(std::move(options)),
      classes_(client, kind_of_api("GatewayClass"), watching<GatewayClass>()),
      gateways_(client, kind_of_api("Gateway"), watching<Gateway>()),
      routes_(client, kind_of_api("HTTPRoute"), watching<HttpRoute>()),
      grants_(client, kind_of_api("ReferenceGrant"), watching<ReferenceGrant>()),
      own_services_(client, kube::services, watching<Service>({options_.home_ns, std::string(gateway_service_label)})),
      certificate_copies_(client, kube::secrets,
                          watching<CertificateCopy>({options_.home_ns, std::string(certificate_copy_label)})) {}

Watches::Referents::Referents(const Watches& owner)
    : services(owner.client_, kube::services, owner.watching<Service>()),
      namespaces(owner.client_, kube::namespaces, owner.watching<Named>()),
      pools(owner.client_, kube::only_if(owner.options_.has_pools, kube::pool_kinds), owner.watching<Named>()) {}

std::optional<Objects> Watches::snapshot() {
  awaits_lists_ = true;
  if (!are_synced({&classes_, &gateways_, &routes_, &grants_})) {
    return std::nullopt;
  }
  Objects objects{classes_.all(), oldest_first(gateways_), oldest_first(routes_), grants_.all()};
  if (std::ranges::none_of(objects.gateways,
                           [&](const auto& each) { return objects.own_class_of(*each) != nullptr; })) {
    awaits_lists_ = false;
    return objects;
  }
  if (!referents_) referents_ = std::make_unique<Referents>(*this);
  const auto& [services, namespaces, pools] = *referents_;
  if (!are_synced({&services, &namespaces, &own_services_, &certificate_copies_}) || !are_synced(pools.informers())) {
    return std::nullopt;
  }
  awaits_lists_ = false;

  for (const auto& service : services.all()) objects.services.emplace(service->metadata.key, service);
  for (const auto& ns : namespaces.all()) objects.namespace_labels.emplace(ns->metadata.key.name, ns->metadata.labels);
  for (const auto& pool : pools.all()) {
    const api::ObjectMeta& metadata = pool->metadata;
    objects.pools.insert({std::string(cut(metadata.api_version, '/').first), metadata.kind, metadata.key});
  }
  for (const auto& copy : certificate_copies_.all()) objects.certificates.emplace(copy->source, copy->identity);
  return objects;
}

}  // namespace davit::gateway_api
