#include "kube/finalizers.hpp"

#include "kube/caches.hpp"

namespace davit::kube {
namespace {

constexpr int max_attempts = 5;

// Caches have KServe's own, so that those which its controller left can be deleted too.
std::string finalizer_of(const Resource& resource) {
  if (resource.kind == endpoints.kind) return "davit.dev/dns-records";
  if (resource.kind == model_artifacts.kind) return "worker.gpustack.ai/model-artifact-protection";
  return resource.kind == "LocalModelCache" ? "localmodel.kserve.io/finalizer"
                                            : "localmodelnamespacecache.kserve.io/finalizer";
}

bool has_finalizer(const Resource& resource, const Json& object) {
  return std::ranges::count(strings_at(object, "metadata.finalizers"), finalizer_of(resource)) > 0;
}

}  // namespace

Result<> set_finalizer(const Client& client, const Resource& resource, const Json& object, bool is_wanted) {
  if (has_finalizer(resource, object) == is_wanted || (is_wanted && is_deleting(object))) return {};
  Strings finalizers = strings_at(object, "metadata.finalizers");
  std::erase(finalizers, finalizer_of(resource));
  if (is_wanted) finalizers.push_back(finalizer_of(resource));
  const Json metadata{{"finalizers", finalizers}, {"resourceVersion", version_of(object)}};
  return ignore_missing(client.merge_patch(resource, key_of(object), {{"metadata", metadata}}));
}

Result<size_t> remove_all_finalizers(const Client& client, const std::string& ns) {
  size_t released = 0;
  std::vector<Resource> kinds = only_if(ns.empty(), model_cache_kinds);
  kinds.insert(kinds.end(), {endpoints, model_artifacts});
  for (const Resource& resource : kinds) {
    const Result<std::vector<Json>> objects = client.list(resource, {.ns = ns});
    if (failed_with(objects, Code::not_found)) continue;
    for (const Json& object : TRY(objects)) {
      if (!has_finalizer(resource, object)) continue;
      Result<> removed = set_finalizer(client, resource, object, false);
      for (int attempt = 1; attempt < max_attempts && failed_with(removed, Code::conflict); ++attempt) {
        removed = set_finalizer(client, resource, TRY(client.get(resource, key_of(object))), false);
      }
      TRY(removed);
      ++released;
    }
  }
  return released;
}

}  // namespace davit::kube
