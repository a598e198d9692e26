#include "standalone/server/collector.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace davit::standalone {
namespace {

constexpr Duration event_lifetime = 1h;
constexpr Duration idle_interval = 1min;

struct Item {
  const api::Kind* kind;
  Stored object;

  [[nodiscard]] const Json& head() const { return object->head(); }
  [[nodiscard]] Target target() const { return {*kind, key_of(head())}; }
  [[nodiscard]] bool waits_on(std::string_view finalizer) const {
    return is_deleting(head()) && std::ranges::count(strings_at(head(), "metadata.finalizers"), finalizer) > 0;
  }
};

// The store is asked afresh, since an owner may have been created while the kinds were listed. An owner of a kind that
// is not served here cannot be known to be gone.
bool is_orphan(const Json& head, const Store& store) {
  const Json::array_t& owners = list_at(head, "metadata.ownerReferences");
  return !owners.empty() && std::ranges::all_of(owners, [&](const Json& reference) {
    const api::Kind* kind = api::find_kind(text_at(reference, "apiVersion"), text_at(reference, "kind"));
    if (kind == nullptr) return false;
    const Stored owner = store.get(*kind, {kind->namespaced ? namespace_of(head) : "", text_at(reference, "name")});
    return !owner || uid_of(owner->head()) != text_at(reference, "uid");
  });
}

// One look at every object. What it changes brings another.
class Sweep {
 public:
  explicit Sweep(Registry& registry) : registry_(registry) {
    for (const api::Kind& kind : api::all_kinds()) {
      for (Stored& object : registry.store().list(kind).objects) items_.push_back({&kind, std::move(object)});
    }
  }

  Result<> run(bool& is_any_deleting) {
    for (const Item& item : items_) {
      if (item.waits_on(foreground_finalizer) || item.waits_on(orphan_finalizer)) {
        is_any_deleting = true;
        TRY(finish_deletion(item));
      } else if (!is_deleting(item.head()) && (is_orphan(item.head(), registry_.store()) || has_expired(item))) {
        TRY(remove(item, "Background"));
      }
    }
    return {};
  }

 private:
  static bool has_expired(const Item& item) {
    if (item.kind->name != "Event") return false;
    const auto seen = parse_time(text_at(item.head(), "lastTimestamp"));
    return !seen || WallClock::now() - *seen > event_lifetime;
  }

  [[nodiscard]] std::vector<Item> dependents_of(const Item& owner) const {
    std::vector<Item> dependents;
    std::ranges::copy_if(items_, std::back_inserter(dependents), [&](const Item& item) {
      if (owner.kind->name == "Namespace" && namespace_of(item.head()) == name_of(owner.head())) return true;
      return !find_item(list_at(item.head(), "metadata.ownerReferences"), "uid", uid_of(owner.head())).is_null();
    });
    return dependents;
  }

  Result<> finish_deletion(const Item& owner) {
    const std::vector<Item> dependents = dependents_of(owner);
    for (const Item& item : dependents) {
      const bool has_other_owner =
          owner.kind->name != "Namespace" && list_at(item.head(), "metadata.ownerReferences").size() > 1;
      if (owner.waits_on(orphan_finalizer) || has_other_owner) {
        TRY(erase_from(item, "ownerReferences",
                       [&](const Json& reference) { return text_at(reference, "uid") == uid_of(owner.head()); }));
      } else if (!is_deleting(item.head())) {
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
        item.target(), {{"propagationPolicy", policy}, {"preconditions", {{"uid", uid_of(item.head())}}}}));
  }

  Registry& registry_;
  std::vector<Item> items_;
};

// A new object matters only if its owners are gone or going.
bool may_leave_garbage(const Change& change, const Store& store, bool is_any_deleting) {
  if (!change.after || is_deleting(change.after->head())) return true;
  const Json& owners = at(change.after->head(), "metadata.ownerReferences");
  if (change.before) return owners != at(change.before->head(), "metadata.ownerReferences");
  return !owners.is_null() && (is_any_deleting || is_orphan(change.after->head(), store));
}

}  // namespace

void collect_garbage(Registry& registry, const std::stop_token& stop) {
  const Store& store = registry.store();
  while (!stop.stop_requested()) {
    std::uint64_t version = store.list(api::kind_called("Namespace")).version;
    bool is_any_deleting = false;
    const Result<> swept = Sweep(registry).run(is_any_deleting);
    if (!swept && swept.error().code != Code::conflict) log::warning("cannot clean up: {}", swept.error().text());

    const TimePoint due = Clock::now() + (swept ? idle_interval : 2s);
    while (!stop.stop_requested() && Clock::now() < due) {
      const Result<std::vector<Change>> changes = store.changes_after(version, due - Clock::now(), stop);
      const auto matters = [&](const Change& change) { return may_leave_garbage(change, store, is_any_deleting); };
      if (!changes || std::ranges::any_of(*changes, matters)) break;
      version += changes->size();
    }
  }
}

}  // namespace davit::standalone
