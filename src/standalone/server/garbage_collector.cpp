#include "standalone/server/garbage_collector.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/log.hpp"

namespace davit::standalone {
namespace {

constexpr Duration event_lifetime = 1h;
constexpr Duration idle_interval = 1min;

bool awaits_finalizer(const StoredObject& object, std::string_view finalizer) {
  return object.is_deleting && std::ranges::count(object.finalizers, finalizer) > 0;
}

bool awaits_collector(const StoredObject& object) {
  return awaits_finalizer(object, foreground_finalizer) || awaits_finalizer(object, orphan_finalizer);
}

struct Item {
  const api::Kind* kind;
  Stored object;

  [[nodiscard]] Target target() const { return {*kind, object->key}; }
};

// An owner of a kind that is not served here cannot be known to be gone.
bool is_orphan(const StoredObject& object, const Store& store) {
  if (object.owner_uids.empty()) return false;
  const Json parsed = object.parse();
  return std::ranges::all_of(list_at(parsed, "metadata.ownerReferences"), [&](const Json& reference) {
    const api::Kind* kind = api::find_kind(text_at(reference, "apiVersion"), text_at(reference, "kind"));
    if (kind == nullptr) return false;
    const Stored owner = store.get(*kind, {kind->namespaced ? object.key.ns : "", text_at(reference, "name")});
    return !owner || owner->uid != text_at(reference, "uid");
  });
}

// Tells the changes that may leave garbage from the many that cannot, such as a pod's coming and going.
class ChangeFilter {
 public:
  void add(const StoredObject& object) {
    owner_uids_.insert(object.owner_uids.begin(), object.owner_uids.end());
    is_any_waiting_ = is_any_waiting_ || awaits_collector(object);
  }

  // It must be shown every change in turn.
  bool matters(const Change& change, const Store& store) {
    if (!change.after) return is_any_waiting_ || owner_uids_.contains(change.before->uid);
    add(*change.after);
    if (change.after->is_deleting && is_any_waiting_) return true;
    if (change.before) return change.after->owner_uids != change.before->owner_uids;
    return !change.after->owner_uids.empty() && (is_any_waiting_ || is_orphan(*change.after, store));
  }

 private:
  std::unordered_set<std::string> owner_uids_;
  bool is_any_waiting_ = false;
};

// One look at every object. What it changes brings another.
class Sweep {
 public:
  explicit Sweep(Registry& registry) : registry_(registry) {
    for (const api::Kind& kind : api::all_kinds()) {
      for (Stored& object : registry.store().list(kind).objects) {
        if (&kind != &events_) namespaces_.emplace(object->uid, object->key.ns);
        items_.push_back({&kind, std::move(object)});
      }
    }
  }

  Result<> run() {
    const WallTime expiry = WallClock::now() - event_lifetime;
    for (const Item& item : items_) {
      const StoredObject& object = *item.object;
      const bool has_expired = item.kind == &events_ && object.seen_at < expiry;
      // The store is asked afresh, since an owner may have been created while the kinds were listed.
      const bool has_no_owner = !has_listed_owner(object) && is_orphan(object, registry_.store());
      if (awaits_collector(object)) {
        TRY(finish_deletion(item));
      } else if (!object.is_deleting && (has_no_owner || has_expired)) {
        TRY(remove(item, "Background"));
      }
    }
    return {};
  }

  [[nodiscard]] ChangeFilter filter() const {
    ChangeFilter filter;
    for (const Item& item : items_) filter.add(*item.object);
    return filter;
  }

 private:
  [[nodiscard]] bool has_listed_owner(const StoredObject& object) const {
    return std::ranges::any_of(object.owner_uids, [&](const std::string& uid) {
      const auto owner = namespaces_.find(uid);
      return owner != namespaces_.end() && (owner->second.empty() || owner->second == object.key.ns);
    });
  }

  [[nodiscard]] std::vector<Item> dependents_of(const Item& owner) const {
    std::vector<Item> dependents;
    const bool is_namespace = owner.kind->name == "Namespace";
    std::ranges::copy_if(items_, std::back_inserter(dependents), [&](const Item& item) {
      if (is_namespace && item.object->key.ns == owner.object->key.name) return true;
      return std::ranges::count(item.object->owner_uids, owner.object->uid) > 0;
    });
    return dependents;
  }

  Result<> finish_deletion(const Item& owner) {
    const std::vector<Item> dependents = dependents_of(owner);
    const bool orphans = awaits_finalizer(*owner.object, orphan_finalizer);
    for (const Item& item : dependents) {
      const bool has_other_owner = owner.kind->name != "Namespace" && item.object->owner_uids.size() > 1;
      if (orphans || has_other_owner) {
        TRY(erase_from(item, "ownerReferences",
                       [&](const Json& reference) { return text_at(reference, "uid") == owner.object->uid; }));
      } else if (!item.object->is_deleting) {
        TRY(remove(item, dependents_of(item).empty() ? "Background" : "Foreground"));
      }
    }
    if (!dependents.empty()) return {};
    return erase_from(owner, "finalizers", [](const Json& name) {
      return text_at(name) == foreground_finalizer || text_at(name) == orphan_finalizer;
    });
  }

  Result<> erase_from(const Item& item, const std::string& list, const std::function<bool(const Json&)>& unwanted) {
    return kube::ignore_missing(registry_.update(item.target(), [&](Json object) {
      Json::array_t entries = list_at(object["metadata"], list);
      std::erase_if(entries, unwanted);
      object["metadata"][list] = entries;
      return object;
    }));
  }

  Result<> remove(const Item& item, std::string_view policy) {
    return kube::ignore_missing(registry_.remove(
        item.target(), {{"propagationPolicy", policy}, {"preconditions", {{"uid", item.object->uid}}}}));
  }

  Registry& registry_;
  const api::Kind& events_ = api::kind_called("Event");
  std::vector<Item> items_;
  // The namespace of each object that may be an owner, by its uid.
  std::unordered_map<std::string_view, std::string_view> namespaces_;
};

}  // namespace

void collect_garbage(Registry& registry, const std::stop_token& stop) {
  const Store& store = registry.store();
  while (!stop.stop_requested()) {
    std::uint64_t version = store.list(api::kind_called("Namespace")).version;
    std::optional<Sweep> sweep(std::in_place, registry);
    const Result<> swept = sweep->run();
    ChangeFilter filter = sweep->filter();
    sweep.reset();
    if (!swept && swept.error().code != Code::conflict) log::warning("cannot clean up: {}", swept.error().text());

    const TimePoint due = Clock::now() + (swept ? idle_interval : 2s);
    while (!stop.stop_requested() && Clock::now() < due) {
      const Result<std::vector<Change>> changes = store.changes_after(version, due - Clock::now(), stop);
      const auto matters = [&](const Change& change) { return filter.matters(change, store); };
      if (!changes || std::ranges::any_of(*changes, matters)) break;
      version += changes->size();
    }
  }
}

}  // namespace davit::standalone
