#include "kube/informer.hpp"

#include "base/catching.hpp"
#include "base/log.hpp"

namespace davit::kube {
namespace {

size_t identity_of(const Json& object) { return std::hash<std::string>()(uid_of(object) + ' ' + version_of(object)); }

}  // namespace

Informer::Informer(const Client& client, Resource resource, ErasedOptions options)
    : client_(client),
      wanted_(std::move(resource)),
      options_(std::move(options)),
      resource_(wanted_),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Informer::~Informer() = default;

Resource Informer::resource() const {
  const std::scoped_lock lock(mutex_);
  return resource_;
}

Informer::Erased Informer::get_erased(const ObjectKey& key) const {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(key);
  const Erased stored = found == entries_.end() ? nullptr : found->second.stored;
  lock.unlock();
  return unpack(stored);
}

std::vector<Informer::Erased> Informer::find_erased(const std::string& term) const {
  std::unique_lock lock(mutex_);
  std::vector<Erased> found;
  for (auto entry = index_.lower_bound({term, {}}); entry != index_.end() && entry->first == term; ++entry) {
    found.push_back(entries_.at(entry->second).stored);
  }
  lock.unlock();
  for (Erased& each : found) each = unpack(each);
  return found;
}

std::vector<Informer::Erased> Informer::all_erased() const {
  std::unique_lock lock(mutex_);
  std::vector<Erased> found;
  found.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) found.push_back(entry.stored);
  lock.unlock();
  for (Erased& each : found) each = unpack(each);
  return found;
}

std::vector<ObjectKey> Informer::keys() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ObjectKey> found;
  found.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) found.push_back(key);
  return found;
}

bool Informer::is_synced() const {
  const std::scoped_lock lock(mutex_);
  return synced_;
}

bool Informer::wait_until_synced(const std::stop_token& stop) const {
  std::unique_lock lock(mutex_);
  return became_synced_.wait(lock, stop, [this] { return synced_; });
}

void Informer::run(const std::stop_token& stop) {
  Backoff backoff(100ms, 5s);
  std::string last_warning;
  const Client::OnEvent on_event = std::bind_front(&Informer::take_event, this);
  while (!stop.stop_requested()) {
    const TimePoint began = Clock::now();
    const bool listing = version_.empty();
    const Result<> outcome = catching(
        [&] { return listing ? relist(stop) : client_.watch(resource_, options_.query, version_, on_event, stop); });
    if (Clock::now() - began > 10s) backoff.reset();
    if (outcome) last_warning.clear();
    if (outcome && listing) continue;
    if (failed_with(outcome, Code::expired) || failed_with(outcome, Code::not_found)) version_.clear();
    if (!outcome && outcome.error().code != Code::expired && !stop.stop_requested() &&
        std::exchange(last_warning, outcome.error().text()) != outcome.error().text()) {
      const bool absent = outcome.error().code == Code::not_found;
      log::write(absent && wanted_.plural.empty() ? log::Level::debug : log::Level::warning,
                 fmt::format("cannot watch {}: {}", resource_.plural.empty() ? resource_.kind : resource_.plural,
                             absent ? "their CRD is not installed; waiting for it" : last_warning));
    }
    sleep_for(backoff.next(), stop);
  }
}

void Informer::take_event(std::string_view type, Json object) {
  version_ = version_of(object);
  if (type == "BOOKMARK") return;
  const ObjectKey key = key_of(object);
  auto [entry, after] = type == "DELETED" ? std::pair<Entry, Erased>() : prepare(std::move(object));
  std::unique_lock lock(mutex_);
  const Erased before = store(key, std::move(entry));
  lock.unlock();
  if (!options_.on_change) return;
  report(key, unpack(before));
  report(key, after);
}

Result<> Informer::relist(const std::stop_token& stop) {
  std::map<ObjectKey, Entry> listed;
  const auto take = [&](Json object) {
    const ObjectKey key = key_of(object);
    // Sharing what has not changed keeps a second list from doubling the memory.
    const auto known = entries_.find(key);
    const bool same = known != entries_.end() && known->second.identity == identity_of(object);
    listed[key] = same ? known->second : prepare(std::move(object)).first;
  };
  const Result<std::string> version = list(take, stop);
  // A kind whose CRD is absent has no objects, and that is known.
  if (!version && version.error().code != Code::not_found) return fail(version.error());

  std::vector<std::tuple<ObjectKey, Erased, Erased>> changes;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, entry] : entries_) listed.try_emplace(key);
    for (auto& [key, entry] : listed) {
      const Erased after = entry.stored;
      const Erased before = store(key, std::move(entry));
      if (before != after && options_.on_change) changes.emplace_back(key, before, after);
    }
    synced_ = true;
  }
  became_synced_.notify_all();
  for (const auto& [key, before, after] : changes) {
    report(key, unpack(before));
    report(key, unpack(after));
  }
  if (options_.on_synced) options_.on_synced();
  version_ = TRY(version);
  return {};
}

Result<std::string> Informer::list(const std::function<void(Json)>& each, const std::stop_token& stop) {
  if (wanted_.plural.empty()) {
    Resource located = TRY(client_.locate(wanted_.api_version, wanted_.kind, stop));
    const std::scoped_lock lock(mutex_);
    resource_ = std::move(located);
  }
  return client_.list(resource_, options_.query, each, stop);
}

std::pair<Informer::Entry, Informer::Erased> Informer::prepare(Json json) const {
  Entry entry{.identity = identity_of(json)};
  if (at(json, "metadata").is_object()) json["metadata"].erase("managedFields");
  if (options_.trim) options_.trim(json);
  if (options_.is_packed) {
    std::string text = to_text(json);
    text.shrink_to_fit();
    entry.stored = std::make_shared<const std::string>(std::move(text));
  }
  Erased object = options_.read(std::move(json));
  if (!options_.is_packed) entry.stored = object;
  if (options_.index) entry.index_terms = options_.index(object.get());
  return {std::move(entry), std::move(object)};
}

Informer::Erased Informer::unpack(const Erased& stored) const {
  if (!stored || !options_.is_packed) return stored;
  return options_.read(Json::parse(*static_cast<const std::string*>(stored.get())));
}

Informer::Erased Informer::store(const ObjectKey& key, Entry entry) {
  Entry before = std::move(entries_[key]);
  for (std::string& term : before.index_terms) index_.erase({std::move(term), key});
  for (const std::string& term : entry.index_terms) index_.emplace(term, key);
  if (entry.stored) {
    entries_[key] = std::move(entry);
  } else {
    entries_.erase(key);
  }
  return std::move(before.stored);
}

void Informer::report(const ObjectKey& key, const Erased& object) const {
  if (!object) return;
  if (const Result<> told = catching([&] { options_.on_change(object.get()); }); !told) {
    log::warning("cannot act on a change to {}: {}", key.text(), told.error().text());
  }
}

}  // namespace davit::kube
