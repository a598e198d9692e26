// The API's writing verbs, with Kubernetes's rules for versions, finalizers and graceful deletion. One runs at a time.
#pragma once

#include <mutex>

#include "standalone/server/managed_fields.hpp"
#include "standalone/server/store.hpp"

namespace davit::standalone {

inline constexpr std::string_view foreground_finalizer = "foregroundDeletion";
inline constexpr std::string_view orphan_finalizer = "orphan";

struct Target {
  const api::Kind& kind;
  ObjectKey key;
  // Empty, "status" or "scale".
  std::string subresource;
};

struct WriteOptions {
  std::string manager = "davit-up";
  bool dry_run = false;
  bool strict = false;
  bool force = false;
};

class Registry {
 public:
  // By kind: why no new object of it is taken.
  using DisabledKinds = std::map<std::string, Error>;

  Registry(Store& store, DisabledKinds disabled_kinds) : store_(store), disabled_kinds_(std::move(disabled_kinds)) {}

  [[nodiscard]] const Store& store() const { return store_; }

  [[nodiscard]] Result<Json> get(const Target& target) const;
  Result<Json> create(const api::Kind& kind, Json object, const WriteOptions& options = {});
  // `edit` turns what `get` would give into what should be stored.
  Result<Json> update(const Target& target, const std::function<Result<Json>(Json)>& edit,
                      const WriteOptions& options = {});
  Result<Json> apply(const Target& target, const Json& wanted, const WriteOptions& options);
  // `options` is a DeleteOptions object.
  Result<Json> remove(const Target& target, const Json& options);

 private:
  [[nodiscard]] Result<Object> find(const Target& target) const;
  [[nodiscard]] Result<> check_new(const Target& target) const;
  Result<Json> commit(const Target& target, Json object, const Json& live, bool dry_run);

  Store& store_;
  DisabledKinds disabled_kinds_;
  std::mutex writing_;
};

}  // namespace davit::standalone
