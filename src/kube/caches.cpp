#include "kube/caches.hpp"

#include <algorithm>

namespace davit::kube {
namespace {

template <class Read>
std::vector<Object> gather(const std::vector<std::unique_ptr<Cache>>& caches, Read read) {
  std::vector<Object> objects;
  for (const auto& cache : caches) std::ranges::move(read(*cache), std::back_inserter(objects));
  std::ranges::stable_sort(objects, [](const Object& a, const Object& b) { return is_older(*a, *b); });
  return objects;
}

}  // namespace

Caches::Caches(const Client& client, const std::vector<Resource>& kinds, const Cache::Options& options) {
  for (const Resource& kind : kinds) caches_.push_back(std::make_unique<Cache>(client, kind, options));
}

std::vector<Object> Caches::all() const { return gather(caches_, std::mem_fn(&Cache::all)); }

std::vector<Object> Caches::find(const std::string& word) const {
  return gather(caches_, [&](const Cache& cache) { return cache.find(word); });
}

std::vector<const Cache*> Caches::caches() const {
  std::vector<const Cache*> each;
  for (const auto& cache : caches_) each.push_back(cache.get());
  return each;
}

Resource Caches::resource_of(const Json& object) const {
  for (const auto& cache : caches_) {
    Resource resource = cache->resource();
    if (resource.api_version == text_at(object, "apiVersion") && resource.kind == text_at(object, "kind")) {
      return resource;
    }
  }
  return {};
}

}  // namespace davit::kube
