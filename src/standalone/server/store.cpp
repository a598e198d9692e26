#include "standalone/server/store.hpp"

#include <algorithm>

namespace davit::standalone {
namespace {

// Each keeps an old object in memory. A watch that falls further behind lists again.
constexpr size_t max_history = 512;

}  // namespace

Result<std::unique_ptr<Store>> Store::open(const fs::path& path) {
  auto store = std::make_unique<Store>(TRY(Database::open(path)));
  const auto take = [&](std::string_view name, Json object) {
    // A kind that only a newer Davit knows stays in the file, untouched.
    const auto kind = std::ranges::find(api::all_kinds(), name, &api::Kind::qualified_name);
    if (kind == api::all_kinds().end()) return;
    Key key = key_of(object);
    store->objects_[&*kind][std::move(key)] = std::make_shared<const Json>(std::move(object));
  };
  store->version_ = TRY(store->database_.load(take));
  return store;
}

Object Store::get(const api::Kind& kind, const Key& key) const {
  const std::scoped_lock lock(mutex_);
  const auto all = objects_.find(&kind);
  return all != objects_.end() && all->second.contains(key) ? all->second.at(key) : nullptr;
}

Store::Snapshot Store::list(const api::Kind& kind, const std::string& space) const {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot{.version = version_};
  const auto all = objects_.find(&kind);
  if (all == objects_.end()) return snapshot;
  for (const auto& [key, object] : all->second) {
    if (space.empty() || key.space == space) snapshot.objects.push_back(object);
  }
  return snapshot;
}

Result<Object> Store::write(const api::Kind& kind, const Key& key, Json object) {
  Change change{.version = version_ + 1, .kind = &kind, .before = get(kind, key)};
  if (!object.is_null()) {
    object["metadata"]["resourceVersion"] = std::to_string(change.version);
    change.after = std::make_shared<const Json>(std::move(object));
  }
  TRY(database_.write(kind.qualified_name(), key, change.after ? to_text(*change.after) : "", change.version));

  const std::scoped_lock lock(mutex_);
  version_ = change.version;
  objects_[&kind][key] = change.after;
  if (!change.after) objects_[&kind].erase(key);
  history_.push_back(change);
  if (history_.size() > max_history) history_.pop_front();
  changed_.notify_all();
  return change.after;
}

Result<std::vector<Change>> Store::changes_after(std::uint64_t version, Duration timeout,
                                                 const std::stop_token& stop) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, timeout, [&] { return version_ != version; });
  if (version > version_ || version_ - version > history_.size()) {
    return fail(Code::expired, "too old resource version: {} ({})", version, version_);
  }
  return std::vector(history_.end() - static_cast<std::ptrdiff_t>(version_ - version), history_.end());
}

}  // namespace davit::standalone
