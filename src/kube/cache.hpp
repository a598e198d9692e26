// A copy of some of the API's objects that a watch keeps current. Each is read as it arrives into a T: a typed view
// with a `static T read(const Json&)`, or Json itself for a kind that is only passed on or compared whole.
#pragma once

#include "api/object_meta.hpp"
#include "kube/informer.hpp"

namespace davit::kube {

using Object = std::shared_ptr<const Json>;

template <class T>
struct CacheOptions {
  Query query;
  // Called on the watch's thread for each object that was added, changed or removed, once the cache shows it.
  // A change is reported for the old version too.
  std::function<void(const T&)> on_change;
  // Called whenever a full list has been taken in.
  std::function<void()> on_synced;
  // The terms by which `find` finds an object.
  std::function<Strings(const T&)> index;
  // Removes what the owner has no use for, to save memory. Managed fields are always removed.
  std::function<void(T&)> trim;
  // Keeps objects as text, in a tenth of the memory of Json, and reads one each time that it is asked for. It suits
  // large objects that are needed one at a time.
  bool is_packed = false;
};

template <class T>
class Cache : public Informer {
 public:
  using Options = CacheOptions<T>;
  using Pointer = std::shared_ptr<const T>;

  // A resource without a plural is located before each list, and is not missed while its CRD is absent.
  Cache(const Client& client, Resource resource, Options options)
      : Informer(client, std::move(resource), erase_type(std::move(options))) {}

  // Null if there is none.
  [[nodiscard]] Pointer get(const ObjectKey& key) const { return std::static_pointer_cast<const T>(get_erased(key)); }
  [[nodiscard]] std::vector<Pointer> find(const std::string& term) const { return restore_type(find_erased(term)); }
  [[nodiscard]] std::vector<Pointer> all() const { return restore_type(all_erased()); }

 private:
  template <class Return>
  static std::function<Return(const void*)> erase_type(std::function<Return(const T&)> typed) {
    if (!typed) return {};
    return [call = std::move(typed)](const void* object) { return call(*static_cast<const T*>(object)); };
  }

  static ErasedOptions erase_type(Options options) {
    ErasedOptions erased{.query = std::move(options.query),
                         .index = erase_type(std::move(options.index)),
                         .on_change = erase_type(std::move(options.on_change)),
                         .on_synced = std::move(options.on_synced),
                         .is_packed = options.is_packed};
    if constexpr (std::is_same_v<T, Json>) {
      erased.trim = std::move(options.trim);
      erased.read = [](Json json) { return std::make_shared<const Json>(std::move(json)); };
    } else {
      erased.trim = drop_last_applied;
      erased.read = [trim = std::move(options.trim)](Json&& json) {
        T view = T::read(std::move(json));
        if (trim) trim(view);
        return std::make_shared<const T>(std::move(view));
      };
    }
    return erased;
  }

  static std::vector<Pointer> restore_type(const std::vector<Erased>& erased) {
    std::vector<Pointer> typed;
    typed.reserve(erased.size());
    for (const Erased& object : erased) typed.push_back(std::static_pointer_cast<const T>(object));
    return typed;
  }
};

inline api::ObjectMeta metadata_of(const Json& object) { return api::ObjectMeta::read(object); }
template <class View>
const api::ObjectMeta& metadata_of(const View& view) {
  return view.metadata;
}

}  // namespace davit::kube
