#include "kube/pods_by_selector.hpp"

namespace davit::kube {
namespace {

constexpr size_t max_namespaced_watches = 8;

}  // namespace

PodsBySelector::PodsBySelector(const Client& client, std::function<void(api::Pod&)> trim,
                               std::function<void(const ObjectKey&)> on_change)
    : client_(client), trim_(std::move(trim)), on_change_(std::move(on_change)) {}

// Here and below, a watch must end outside the lock, which its thread may be waiting for.
PodsBySelector::~PodsBySelector() {
  std::map<ObjectKey, Selection> ended;
  const std::scoped_lock lock(mutex_);
  ended.swap(selections_);
}

std::optional<api::Pods> PodsBySelector::select(const ObjectKey& owner, const std::string& labels) {
  std::unique_lock lock(mutex_);
  auto found = selections_.find(owner);
  if (found == selections_.end() || found->second.labels != labels) {
    Selector selector = Selector::parse(labels).value_or(Selector());
    if (selector.empty()) {
      lock.unlock();
      release(owner);
      return api::Pods();
    }
    auto watch = found == selections_.end() ? watch_for(owner.ns) : found->second.watch;
    found = selections_.insert_or_assign(owner, Selection{labels, std::move(selector), std::move(watch)}).first;
  }
  Selection& selection = found->second;
  if (!selection.pods && selection.watch->is_synced()) {
    selection.pods = selection.watch->find(owner.ns);
    std::erase_if(*selection.pods,
                  [&](const api::PodPtr& pod) { return !selection.selector.matches(pod->metadata.labels); });
  }
  return selection.pods;
}

void PodsBySelector::release(const ObjectKey& owner) {
  decltype(selections_)::node_type ended;
  const std::scoped_lock lock(mutex_);
  ended = selections_.extract(owner);
}

std::shared_ptr<Cache<api::Pod>> PodsBySelector::watch_for(const std::string& ns) {
  std::erase_if(watches_, [](const auto& entry) { return entry.second.expired(); });
  const bool has_own = watches_.contains(ns) || (!watches_.contains("") && watches_.size() < max_namespaced_watches);
  const std::string scope = has_own ? ns : "";
  std::shared_ptr<Cache<api::Pod>> watch = watches_[scope].lock();
  if (watch) return watch;
  watch = std::make_shared<Cache<api::Pod>>(
      client_, pods,
      CacheOptions<api::Pod>{.query = {.ns = scope},
                             .on_change = [this](const api::Pod& pod) { notify(pod.metadata.key.ns, &pod); },
                             .on_synced = [this, scope] { notify(scope, nullptr); },
                             .index = [](const api::Pod& pod) { return Strings{pod.metadata.key.ns}; },
                             .trim = trim_});
  watches_[scope] = watch;
  return watch;
}

void PodsBySelector::notify(const std::string& ns, const api::Pod* pod) {
  const std::scoped_lock lock(mutex_);
  for (auto each = selections_.lower_bound({ns, ""}); each != selections_.end() && (ns.empty() || each->first.ns == ns);
       ++each) {
    if (pod != nullptr && !each->second.selector.matches(pod->metadata.labels)) continue;
    each->second.pods.reset();
    on_change_(each->first);
  }
}

}  // namespace davit::kube
