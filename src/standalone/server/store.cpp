#include "standalone/server/store.hpp"

#include <algorithm>

namespace davit::standalone {
namespace {

// Each keeps an old object in memory. A watch that falls further behind lists again.
constexpr size_t max_history = 512;
constexpr size_t max_history_bytes = size_t{16} << 20;

// Of the version that only the history keeps.
size_t bytes_of(const Change& change) { return change.before ? change.before->text.size() : 0; }
// Enough for the largest object.
constexpr int max_reserve_steps = 16;

}  // namespace

Result<std::unique_ptr<Store>> Store::open(const fs::path& path, DiskReserve& reserve) {
  auto store = std::make_unique<Store>(TRY(Database::open(path)), reserve);
  const auto take = [&](std::string_view name, const Json& object) {
    // A kind that only a newer Davit knows stays in the file, untouched.
    const auto kind = std::ranges::find(api::all_kinds(), name, &api::Kind::qualified_name);
    if (kind == api::all_kinds().end()) return;
    store->objects_[&*kind][key_of(object)] = std::make_shared<const StoredObject>(object);
  };
  store->version_ = TRY(store->database_.load(take));
  return store;
}

Stored Store::get(const api::Kind& kind, const ObjectKey& key) const {
  const std::scoped_lock lock(mutex_);
  const auto all = objects_.find(&kind);
  return all != objects_.end() && all->second.contains(key) ? all->second.at(key) : nullptr;
}

Store::Snapshot Store::list(const api::Kind& kind, const std::string& ns) const {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot{.version = version_};
  const auto all = objects_.find(&kind);
  if (all == objects_.end()) return snapshot;
  for (auto each = all->second.lower_bound({ns, ""}); each != all->second.end() && (ns.empty() || each->first.ns == ns);
       ++each) {
    snapshot.objects.push_back(each->second);
  }
  return snapshot;
}

Result<Json> Store::write(const api::Kind& kind, const ObjectKey& key, Json object) {
  Change change{.version = version_ + 1, .kind = &kind, .before = get(kind, key)};
  if (!object.is_null()) {
    object["metadata"]["resourceVersion"] = std::to_string(change.version);
    change.after = std::make_shared<const StoredObject>(object);
  }
  TRY(save(change, key));

  const std::scoped_lock lock(mutex_);
  version_ = change.version;
  objects_[&kind][key] = change.after;
  if (!change.after) objects_[&kind].erase(key);
  history_.push_back(change);
  history_bytes_ += bytes_of(change);
  while (history_.size() > max_history || history_bytes_ > max_history_bytes) {
    history_bytes_ -= bytes_of(history_.front());
    history_.pop_front();
  }
  changed_.notify_all();
  return object;
}

Result<> Store::save(const Change& change, const ObjectKey& key) {
  if (!change.before && change.kind->name != "Secret") TRY(reserve_.check());
  const std::string_view text = change.after ? change.after->text : std::string_view();
  Result<> written = database_.write(change.kind->qualified_name(), key, text, change.version);
  for (int steps = 0; failed_with(written, Code::no_space) && steps < max_reserve_steps && reserve_.release();
       ++steps) {
    database_.reuse_log();
    written = database_.write(change.kind->qualified_name(), key, text, change.version);
  }
  if (written) reserve_.refill();
  return written;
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
