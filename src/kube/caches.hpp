// One cache for each of several kinds, read together.
#pragma once

#include <algorithm>

#include "kube/cache.hpp"

namespace davit::kube {

inline std::vector<Resource> only_if(bool wanted, std::vector<Resource> kinds) {
  return wanted ? std::move(kinds) : std::vector<Resource>();
}

inline std::vector<const Informer*> concatenate(std::initializer_list<std::vector<const Informer*>> lists) {
  std::vector<const Informer*> all;
  for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

template <class T>
class Caches {
 public:
  using Pointer = std::shared_ptr<const T>;

  Caches(const Client& client, const std::vector<Resource>& kinds, const CacheOptions<T>& options) {
    for (const Resource& kind : kinds) caches_.push_back(std::make_unique<Cache<T>>(client, kind, options));
  }

  // Both give the oldest first.
  [[nodiscard]] std::vector<Pointer> all() const { return gather(std::mem_fn(&Cache<T>::all)); }
  [[nodiscard]] std::vector<Pointer> find(const std::string& term) const {
    return gather([&](const Cache<T>& cache) { return cache.find(term); });
  }
  // Of the first kind that has one; null if none has.
  [[nodiscard]] Pointer get(const ObjectKey& key) const {
    for (const auto& cache : caches_) {
      if (Pointer object = cache->get(key)) return object;
    }
    return nullptr;
  }

  [[nodiscard]] std::vector<const Cache<T>*> caches() const {
    std::vector<const Cache<T>*> each;
    each.reserve(caches_.size());
    for (const auto& cache : caches_) each.push_back(cache.get());
    return each;
  }
  [[nodiscard]] std::vector<const Informer*> informers() const {
    std::vector<const Informer*> each;
    for (const auto& cache : caches_) each.push_back(cache.get());
    return each;
  }

  // Where an object that came from here is written.
  [[nodiscard]] Resource resource_of(const api::ObjectMeta& object) const {
    for (const auto& cache : caches_) {
      Resource resource = cache->resource();
      if (resource.api_version == object.api_version && resource.kind == object.kind) return resource;
    }
    return {};
  }

 private:
  template <class Read>
  [[nodiscard]] std::vector<Pointer> gather(Read read) const {
    std::vector<Pointer> objects;
    for (const auto& cache : caches_) std::ranges::move(read(*cache), std::back_inserter(objects));
    std::ranges::stable_sort(objects, [](const Pointer& a, const Pointer& b) {
      if constexpr (std::is_same_v<T, Json>) {
        return is_older(*a, *b);
      } else {
        return is_older(a->metadata, b->metadata);
      }
    });
    return objects;
  }

  std::vector<std::unique_ptr<Cache<T>>> caches_;
};

}  // namespace davit::kube
