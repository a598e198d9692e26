// All that a translation is made from, as of one moment.
#pragma once

#include <set>

#include "gateway_api/objects/gateway.hpp"
#include "gateway_api/objects/http_route.hpp"
#include "gateway_api/objects/service.hpp"
#include "http/identity.hpp"

namespace davit::gateway_api {

struct Objects {
  template <class T>
  using List = std::vector<std::shared_ptr<const T>>;

  // Oldest first, and of every controller.
  List<GatewayClass> classes;
  List<Gateway> gateways;
  List<HttpRoute> routes;
  List<ReferenceGrant> grants;

  std::map<ObjectKey, std::shared_ptr<const Service>> services;
  std::set<Reference> pools;
  std::map<std::string, StringMap> namespace_labels;
  // By the Secret that a listener names: what it holds, or why that cannot be used.
  std::map<ObjectKey, Result<http::Identity>> certificates;

  // Null unless the Gateway's class is Davit's.
  [[nodiscard]] const GatewayClass* own_class_of(const Gateway& gateway) const {
    const auto found = std::ranges::find_if(
        classes, [&](const auto& each) { return each->is_own && each->metadata.key.name == gateway.class_name; });
    return found == classes.end() ? nullptr : found->get();
  }

  // Whether an object of this kind and namespace may refer to `target`.
  [[nodiscard]] bool permits(std::string_view kind, const std::string& ns, const Reference& target) const {
    return target.key.ns == ns ||
           std::ranges::any_of(grants, [&](const auto& grant) { return grant->allows(kind, ns, target); });
  }
};

}  // namespace davit::gateway_api
