// The objects of one kind that a controller makes. It writes one only when what it wants has changed, or when someone
// else has edited the spec, and never takes over an object that another owner made.
#pragma once

#include <mutex>

#include "kube/cache.hpp"

namespace davit::controllers {

inline constexpr std::string_view field_manager = "davit";

class Children {
 public:
  // In the cache, a child's spec is reduced to its replica count.
  Children(const kube::Client& client, kube::Resource resource, kube::Query query,
           std::function<void(const api::ObjectMeta&)> on_change);

  [[nodiscard]] const kube::Cache<Json>& cache() const { return cache_; }

  // Null if there is none. The cache holds only labelled objects and may lag, so a miss is checked with the API.
  // Fails with Code::already_exists if the name is taken by an object that `owner` does not control.
  [[nodiscard]] Result<kube::Object> find(const ObjectKey& key, const api::ObjectMeta& owner) const;
  // `live` is what `find` gave.
  [[nodiscard]] bool is_current(const Json& wanted, const kube::Object& live);
  // Fails with Code::conflict if `live` is out of date.
  Result<kube::Object> write(Json wanted, const kube::Object& live);
  Result<> ensure(const Json& wanted, const api::ObjectMeta& owner);
  // Leaves alone one that `owner` does not control.
  Result<> remove(const ObjectKey& key, const api::ObjectMeta& owner) const;

 private:
  const kube::Client& client_;
  kube::Resource resource_;
  std::mutex mutex_;
  // The hash of each child's spec, as it stood after the last write or at first sight.
  std::map<ObjectKey, std::string> accepted_specs_;
  kube::Cache<Json> cache_;
};

// For a child that is seldom written, and so not watched. Makes it, or with null `content` removes it. One that `owner`
// does not control is never touched.
Result<> ensure_child(const kube::Client& client, const kube::Resource& resource, const ObjectKey& child,
                      const api::ObjectMeta& owner, const Json& content);
// `content` as an object that goes when `owner` does.
Json child_of(const api::ObjectMeta& owner, const kube::Resource& resource, const ObjectKey& child,
              const Json& content);

}  // namespace davit::controllers
