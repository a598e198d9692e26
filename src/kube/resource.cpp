#include "kube/resource.hpp"

#include "base/encoding.hpp"

namespace davit::kube {

std::string Resource::path(const ObjectKey& key, std::string_view subresource) const {
  std::string path = (api_version.contains('/') ? "/apis/" : "/api/") + api_version;
  if (namespaced && !key.ns.empty()) path += "/namespaces/" + percent_encode(key.ns);
  path += '/' + plural;
  if (!key.name.empty()) path += '/' + percent_encode(key.name);
  return subresource.empty() ? path : fmt::format("{}/{}", path, subresource);
}

Json Resource::stub(const ObjectKey& key) const {
  Json object{{"apiVersion", api_version}, {"kind", kind}, {"metadata", {{"name", key.name}}}};
  if (namespaced) set_unless_empty(object["metadata"], "namespace", key.ns);
  return object;
}

}  // namespace davit::kube
