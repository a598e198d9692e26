// Every object in memory, backed by the database, with the recent changes that watches replay.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "api/kinds.hpp"
#include "kube/cache.hpp"
#include "standalone/server/database.hpp"
#include "standalone/server/disk_reserve.hpp"
#include "standalone/server/stored.hpp"

namespace davit::standalone {

using kube::Object;

struct Change {
  std::uint64_t version = 0;
  const api::Kind* kind = nullptr;
  // Null for a creation and for a removal.
  Stored before;
  Stored after;
};

class Store {
 public:
  // `reserve` must outlive it.
  static Result<std::unique_ptr<Store>> open(const fs::path& path, DiskReserve& reserve);
  Store(Database database, DiskReserve& reserve) : database_(std::move(database)), reserve_(reserve) {}

  // Null if there is none.
  [[nodiscard]] Stored get(const api::Kind& kind, const ObjectKey& key) const;

  struct Snapshot {
    // In the order of their keys.
    std::vector<Stored> objects;
    std::uint64_t version = 0;
  };
  // An empty `ns` is all namespaces.
  [[nodiscard]] Snapshot list(const api::Kind& kind, const std::string& ns = {}) const;

  // Gives the object its resourceVersion; null removes it. Only one thread may write at a time. On a full disk, objects
  // can be changed and removed for as long as the reserve lasts, and only Secrets, which Davit needs to start, can be
  // added.
  Result<Json> write(const api::Kind& kind, const ObjectKey& key, Json object);

  // Waits up to `timeout` for the first. Code::expired means that some have been forgotten.
  [[nodiscard]] Result<std::vector<Change>> changes_after(std::uint64_t version, Duration timeout,
                                                          const std::stop_token& stop) const;

 private:
  Result<> save(const Change& change, const ObjectKey& key);

  Database database_;
  DiskReserve& reserve_;
  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  std::map<const api::Kind*, std::map<ObjectKey, Stored>> objects_;
  std::uint64_t version_ = 0;
  std::deque<Change> history_;
  size_t history_bytes_ = 0;
};

}  // namespace davit::standalone
