#include "controllers/cache/match.hpp"

namespace davit::controllers::cache {

Json Match::mount_metadata(const std::string& claim_name) const {
  Json metadata{{"labels", {{api::cache_label, cache.key.name}}},
                {"annotations", {{api::cache_uri_annotation, cache.uri}, {api::cache_claim_annotation, claim_name}}}};
  set_unless_empty(metadata["labels"], std::string(api::cache_namespace_label), cache.key.ns);
  return metadata;
}

Json Match::volume(const std::string& name, const fs::path& local_root) const {
  if (local_root.empty()) {
    return {{"name", name}, {"persistentVolumeClaim", {{"claimName", endpoint_claim()}, {"readOnly", true}}}};
  }
  return {
      {"name", name},
      {"hostPath", {{"path", api::volume_of(local_root, cache.copy_name()).native()}, {"type", "DirectoryOrCreate"}}}};
}

CurrentMount CurrentMount::of(const std::string& ns, const api::ObjectMeta& metadata) {
  return {.cache = api::cache_used_by(ns, metadata.labels), .claim = metadata.annotation(api::cache_claim_annotation)};
}

CurrentMount CurrentMount::of_template(const std::string& ns, const Json& pod_template) {
  CurrentMount mount = of(ns, api::ObjectMeta::read(pod_template));
  mount.node_selector = at(at(pod_template, "spec"), required_nodes);
  return mount;
}

}  // namespace davit::controllers::cache
