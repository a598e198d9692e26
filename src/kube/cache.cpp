#include "kube/cache.hpp"

#include "base/catching.hpp"
#include "base/log.hpp"

namespace davit::kube {

Cache::Cache(const Client& client, Resource resource, Options options)
    : client_(client),
      wanted_(std::move(resource)),
      options_(std::move(options)),
      resource_(wanted_),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Resource Cache::resource() const {
  const std::scoped_lock lock(mutex_);
  return resource_;
}

Object Cache::get(const ObjectKey& key) const { return unpack(kept(key)); }

Object Cache::kept(const ObjectKey& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = objects_.find(key);
  return found == objects_.end() ? nullptr : found->second;
}

std::vector<Object> Cache::find(const std::string& word) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Object> found;
  for (auto entry = index_.lower_bound({word, {}}); entry != index_.end() && entry->first == word; ++entry) {
    found.push_back(unpack(objects_.at(entry->second)));
  }
  return found;
}

std::vector<Object> Cache::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Object> found;
  found.reserve(objects_.size());
  for (const auto& [key, object] : objects_) found.push_back(unpack(object));
  return found;
}

std::vector<ObjectKey> Cache::keys() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ObjectKey> found;
  for (const auto& [key, object] : objects_) found.push_back(key);
  return found;
}

bool Cache::is_synced() const {
  const std::scoped_lock lock(mutex_);
  return synced_;
}

bool Cache::wait_until_synced(const std::stop_token& stop) const {
  std::unique_lock lock(mutex_);
  return became_synced_.wait(lock, stop, [this] { return synced_; });
}

void Cache::run(const std::stop_token& stop) {
  Backoff backoff(100ms, 5s);
  std::string last_complaint;
  const auto take_event = [this](std::string_view type, Json object) {
    version_ = version_of(object);
    if (type == "BOOKMARK") return;
    const ObjectKey key = key_of(object);
    const Object after = type == "DELETED" ? nullptr : prepare(std::move(object));
    std::unique_lock lock(mutex_);
    const Object before = store(key, after);
    lock.unlock();
    report(before, after);
  };

  while (!stop.stop_requested()) {
    const TimePoint began = Clock::now();
    const bool listing = version_.empty();
    const Result<> outcome = catching(
        [&] { return listing ? relist(stop) : client_.watch(resource_, options_.query, version_, take_event, stop); });
    if (Clock::now() - began > 10s) backoff.reset();
    if (outcome) last_complaint.clear();
    if (outcome && listing) continue;
    if (failed_with(outcome, Code::expired) || failed_with(outcome, Code::not_found)) version_.clear();
    if (!outcome && outcome.error().code != Code::expired && !stop.stop_requested() &&
        std::exchange(last_complaint, outcome.error().text()) != outcome.error().text()) {
      const bool absent = outcome.error().code == Code::not_found;
      log::write(absent && wanted_.plural.empty() ? log::Level::debug : log::Level::warning,
                 fmt::format("cannot watch {}: {}", resource_.plural.empty() ? resource_.kind : resource_.plural,
                             absent ? "their CRD is not installed; waiting for it" : last_complaint));
    }
    sleep_for(backoff.next(), stop);
  }
}

Result<> Cache::relist(const std::stop_token& stop) {
  std::map<ObjectKey, Object> listed;
  const auto take = [&](Json object) {
    const ObjectKey key = key_of(object);
    // Sharing what has not changed keeps a second list from doubling the memory.
    const Object known = get(key);
    const bool same = known && version_of(*known) == version_of(object) && uid_of(*known) == uid_of(object);
    listed[key] = same ? kept(key) : prepare(std::move(object));
  };
  const Result<std::string> version = list(take, stop);
  // A kind whose CRD is absent has no objects, and that is known.
  if (!version && version.error().code != Code::not_found) return fail(version.error());

  std::vector<std::pair<Object, Object>> changes;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, object] : objects_) listed.try_emplace(key, nullptr);
    for (const auto& [key, after] : listed) {
      if (Object before = store(key, after); before != after) changes.emplace_back(std::move(before), after);
    }
    synced_ = true;
  }
  became_synced_.notify_all();
  for (const auto& [before, after] : changes) report(before, after);
  if (options_.on_synced) options_.on_synced();
  version_ = TRY(version);
  return {};
}

Result<std::string> Cache::list(const std::function<void(Json)>& each, const std::stop_token& stop) {
  if (wanted_.plural.empty()) {
    Resource located = TRY(client_.locate(wanted_.api_version, wanted_.kind, stop));
    const std::scoped_lock lock(mutex_);
    resource_ = std::move(located);
  }
  return client_.list(resource_, options_.query, each, stop);
}

Object Cache::prepare(Json object) const {
  if (at(object, "metadata").is_object()) object["metadata"].erase("managedFields");
  if (options_.trim) options_.trim(object);
  if (!options_.is_packed) return std::make_shared<const Json>(std::move(object));
  std::string text = to_text(object);
  text.shrink_to_fit();
  return std::make_shared<const Json>(std::move(text));
}

Object Cache::unpack(const Object& kept) const {
  return kept && options_.is_packed ? std::make_shared<const Json>(Json::parse(text_at(*kept))) : kept;
}

Object Cache::store(const ObjectKey& key, const Object& object) {
  Object before = std::exchange(objects_[key], object);
  if (options_.index && before) {
    for (std::string& word : options_.index(*unpack(before))) index_.erase({std::move(word), key});
  }
  if (options_.index && object) {
    for (std::string& word : options_.index(*unpack(object))) index_.emplace(std::move(word), key);
  }
  if (!object) objects_.erase(key);
  return before;
}

void Cache::report(const Object& before, const Object& after) const {
  if (!options_.on_change) return;
  for (const Object& object : {unpack(before), unpack(after)}) {
    if (!object) continue;
    if (const Result<> told = catching([&] { options_.on_change(*object); }); !told) {
      log::warning("cannot act on a change to {}: {}", key_of(*object).text(), told.error().text());
    }
  }
}

}  // namespace davit::kube
