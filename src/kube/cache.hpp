// A copy of some of the API's objects that a watch keeps current. While the API is away, it keeps what it last knew.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "kube/client.hpp"

namespace davit::kube {

using Object = std::shared_ptr<const Json>;

class Cache {
 public:
  struct Options {
    Query query;
    // Called on the watch's thread for each object that was added, changed or removed, once the cache shows it.
    // A change is reported for the old version too.
    std::function<void(const Json&)> on_change;
    // Called whenever a full list has been taken in.
    std::function<void()> on_synced;
    // The words by which `find` finds an object.
    std::function<Strings(const Json&)> index;
    // Removes what the owner has no use for, to save memory. Managed fields are always removed.
    std::function<void(Json&)> trim;
    // Keeps objects as text, in a tenth of the memory, and parses one each time that it is asked for. It suits large
    // objects that are read one at a time.
    bool is_packed = false;
  };

  // A resource without a plural is located before each list, and is not missed while its CRD is absent.
  Cache(const Client& client, Resource resource, Options options);

  [[nodiscard]] Resource resource() const;
  // Null if there is none.
  [[nodiscard]] Object get(const ObjectKey& key) const;
  [[nodiscard]] std::vector<Object> find(const std::string& word) const;
  [[nodiscard]] std::vector<Object> all() const;
  [[nodiscard]] std::vector<ObjectKey> keys() const;

  [[nodiscard]] bool is_synced() const;
  // False if `stop` came first.
  bool wait_until_synced(const std::stop_token& stop) const;

 private:
  void run(const std::stop_token& stop);
  Result<> relist(const std::stop_token& stop);
  Result<std::string> list(const std::function<void(Json)>& each, const std::stop_token& stop);
  // The first gives an object in the form in which it is kept, and the second gives it back.
  [[nodiscard]] Object prepare(Json object) const;
  [[nodiscard]] Object unpack(const Object& kept) const;
  [[nodiscard]] Object kept(const ObjectKey& key) const;
  // Expects the lock to be held, and returns what was there before. A null `object` removes.
  Object store(const ObjectKey& key, const Object& object);
  void report(const Object& before, const Object& after) const;

  const Client& client_;
  const Resource wanted_;
  Options options_;
  // Empty when a list is due. Only the watch's thread uses it.
  std::string version_;

  mutable std::mutex mutex_;
  mutable std::condition_variable_any became_synced_;
  Resource resource_;
  bool synced_ = false;
  std::map<ObjectKey, Object> objects_;
  std::set<std::pair<std::string, ObjectKey>> index_;
  std::jthread thread_;
};

}  // namespace davit::kube
