// Keeps the objects that a translation is made from. A cluster's Services and namespaces are watched only once it has
// a Gateway of Davit's.
#pragma once

#include "gateway_api/objects/own_objects.hpp"
#include "gateway_api/translation/objects.hpp"
#include "kube/caches.hpp"

namespace davit::gateway_api {

// For one thread.
class Watches {
 public:
  struct Options {
    // Where the operator leaves its Services and its copies of certificates.
    std::string home_ns;
    bool has_pools = true;
    // Called on any thread.
    std::function<void()> on_change;
  };

  Watches(const kube::Client& client, Options options);

  // With the certificates that have been copied. Empty while something has yet to be listed, and `on_change` follows.
  std::optional<Objects> snapshot();

  // What the operator has made. The first is null if there is none.
  [[nodiscard]] std::shared_ptr<const Service> find_service(const Gateway& gateway) const {
    return own_services_.get({options_.home_ns, service_name_for(gateway)});
  }
  [[nodiscard]] const kube::Cache<Service>& own_services() const { return own_services_; }
  [[nodiscard]] const kube::Cache<CertificateCopy>& certificate_copies() const { return certificate_copies_; }
  // Where objects are written. Each has no plural while its CRD is absent.
  [[nodiscard]] kube::Resource class_resource() const { return classes_.resource(); }
  [[nodiscard]] kube::Resource gateway_resource() const { return gateways_.resource(); }
  [[nodiscard]] kube::Resource route_resource() const { return routes_.resource(); }

 private:
  struct Referents {
    explicit Referents(const Watches& owner);

    kube::Cache<Service> services;
    kube::Cache<Named> namespaces;
    kube::Caches<Named> pools;
  };

  template <class T>
  [[nodiscard]] kube::CacheOptions<T> watching(const kube::Query& query = {}) const;

  const kube::Client& client_;
  Options options_;
  // A kind whose CRD is absent is listed again and again, which is news only while a snapshot waits for it.
  std::atomic<bool> awaits_lists_ = true;
  kube::Cache<GatewayClass> classes_;
  kube::Cache<Gateway> gateways_;
  kube::Cache<HttpRoute> routes_;
  kube::Cache<ReferenceGrant> grants_;
  kube::Cache<Service> own_services_;
  kube::Cache<CertificateCopy> certificate_copies_;
  std::unique_ptr<Referents> referents_;
};

}  // namespace davit::gateway_api
