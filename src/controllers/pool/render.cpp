#include "controllers/pool/render.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/pattern.hpp"
#include "kube/resource.hpp"

namespace davit::controllers::pool {

std::string service_name(const std::string& pool_name) {
  if (matches_pattern(pool_name, "^[a-z][-a-z0-9]{0,62}$")) return pool_name;
  std::string start = pool_name.substr(0, 48);
  std::ranges::replace(start, '.', '-');
  return fmt::format("pool-{}-{}", start, sha256_hex(pool_name).substr(0, 8));
}

std::optional<Json> render_service(const api::InferencePool& pool, const api::Pod& pod) {
  if (pool.form != api::InferencePool::Form::server_pool || pool.fault) return std::nullopt;
  const std::uint16_t port = pool.ports_of(pod).front();
  Json service = kube::services.stub({pool.metadata.key.ns, service_name(pool.metadata.key.name)});
  service["metadata"]["labels"] = {{api::pool_service_label, "true"}};
  if (!pool.metadata.uid.empty()) {
    service["metadata"]["ownerReferences"] = Json::array({api::reference_to(pool.metadata)});
  }
  service["spec"] = {
      {"selector", pool.selector},
      {"ports", Json::array({{{"name", "http"}, {"port", port}, {"targetPort", port}, {"protocol", "TCP"}}})}};
  return service;
}

}  // namespace davit::controllers::pool
