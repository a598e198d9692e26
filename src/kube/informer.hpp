// Lists and then watches some of the API's objects, and keeps them whatever their type, which Cache adds. While the API
// is away, it keeps what it last knew.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "kube/client.hpp"

namespace davit::kube {

class Informer {
 public:
  [[nodiscard]] Resource resource() const;
  [[nodiscard]] std::vector<ObjectKey> keys() const;

  [[nodiscard]] bool is_synced() const;
  // False if `stop` came first.
  bool wait_until_synced(const std::stop_token& stop) const;

 protected:
  using Erased = std::shared_ptr<const void>;

  // As in CacheOptions. The pointers are to what `read` made.
  struct ErasedOptions {
    Query query;
    std::function<void(Json&)> trim;
    std::function<Erased(Json)> read;
    std::function<Strings(const void*)> index;
    std::function<void(const void*)> on_change;
    std::function<void()> on_synced;
    bool is_packed = false;
  };

  Informer(const Client& client, Resource resource, ErasedOptions options);
  ~Informer();

  [[nodiscard]] Erased get_erased(const ObjectKey& key) const;
  [[nodiscard]] std::vector<Erased> find_erased(const std::string& term) const;
  [[nodiscard]] std::vector<Erased> all_erased() const;

 private:
  struct Entry {
    // The object, or its text if it is packed. Null stands for one that is gone.
    Erased stored;
    // A hash of its uid and resource version.
    size_t identity = 0;
    Strings index_terms;
  };

  void run(const std::stop_token& stop);
  void take_event(std::string_view type, Json object);
  Result<> relist(const std::stop_token& stop);
  Result<std::string> list(const std::function<void(Json)>& each, const std::stop_token& stop);
  // Gives the entry, and the object as its users see it.
  [[nodiscard]] std::pair<Entry, Erased> prepare(Json json) const;
  [[nodiscard]] Erased unpack(const Erased& stored) const;
  // Expects the lock to be held, and returns what was stored before.
  Erased store(const ObjectKey& key, Entry entry);
  void report(const ObjectKey& key, const Erased& object) const;

  const Client& client_;
  const Resource wanted_;
  ErasedOptions options_;
  // Empty when a list is due. Only the watch's thread uses it.
  std::string version_;

  mutable std::mutex mutex_;
  mutable std::condition_variable_any became_synced_;
  Resource resource_;
  bool synced_ = false;
  // Only the watch's thread changes these, so it reads them without the lock.
  std::map<ObjectKey, Entry> entries_;
  std::set<std::pair<std::string, ObjectKey>> index_;
  std::jthread thread_;
};

}  // namespace davit::kube
