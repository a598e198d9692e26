#include "kube/finalizers.hpp"

#include "kube/caches.hpp"

namespace davit::kube {
namespace {

constexpr int max_attempts = 5;

// Caches have KServe's own, so that those which its controller left can be deleted too.
std::string finalizer_of(const Resource& resource) {
  if (resource.kind == endpoint_configs.kind) return "davit.dev/dns-records";
  if (resource.kind == model_artifacts.kind) return "worker.gpustack.ai/model-artifact-protection";
  return resource.kind == "LocalModelCache" ? "localmodel.kserve.io/finalizer"
                                            : "localmodelnamespacecache.kserve.io/finalizer";
}

}  // namespace

Result<> set_finalizer(const Client& client, const Resource& resource, const api::ObjectMeta& object, bool is_wanted) {
  if (object.has_finalizer(finalizer_of(resource)) == is_wanted || (is_wanted && object.is_deleting())) return {};
  Strings finalizers = object.finalizers;
  std::erase(finalizers, finalizer_of(resource));
  if (is_wanted) finalizers.push_back(finalizer_of(resource));
  const Json metadata{{"finalizers", finalizers}, {"resourceVersion", object.resource_version}};
  return ignore_missing(client.merge_patch(resource, object.key, {{"metadata", metadata}}));
}

Result<size_t> remove_all_finalizers(const Client& client, const std::string& ns) {
  size_t released = 0;
  std::vector<Resource> kinds = only_if(ns.empty(), model_cache_kinds);
  kinds.insert(kinds.end(), {endpoint_configs, model_artifacts});
  for (const Resource& resource : kinds) {
    const Result<std::vector<Json>> objects = client.list(resource, {.ns = ns});
    if (failed_with(objects, Code::not_found)) continue;
    for (const Json& listed : TRY(objects)) {
      const auto object = api::ObjectMeta::read(listed);
      if (!object.has_finalizer(finalizer_of(resource))) continue;
      Result<> removed = set_finalizer(client, resource, object, false);
      for (int attempt = 1; attempt < max_attempts && failed_with(removed, Code::conflict); ++attempt) {
        removed = set_finalizer(client, resource, api::ObjectMeta::read(TRY(client.get(resource, object.key))), false);
      }
      TRY(removed);
      ++released;
    }
  }
  return released;
}

}  // namespace davit::kube
