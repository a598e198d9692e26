#include "kube/pod_selections.hpp"

namespace davit::kube {
namespace {

constexpr size_t max_namespace_watches = 8;

}  // namespace

PodSelections::PodSelections(const Client& client, std::function<void(Json&)> trim,
                             std::function<void(const ObjectKey&)> on_change)
    : client_(client), trim_(std::move(trim)), on_change_(std::move(on_change)) {}

// Here and below, a watch must end outside the lock, which its thread may be waiting for.
PodSelections::~PodSelections() {
  std::map<ObjectKey, Selection> ended;
  const std::scoped_lock lock(mutex_);
  ended.swap(selections_);
}

std::optional<std::vector<Object>> PodSelections::select(const ObjectKey& owner, const std::string& labels) {
  std::unique_lock lock(mutex_);
  auto found = selections_.find(owner);
  if (found == selections_.end() || found->second.labels != labels) {
    Selector selector = Selector::parse(labels).value_or(Selector());
    if (selector.empty()) {
      lock.unlock();
      release(owner);
      return std::vector<Object>();
    }
    auto watch = found == selections_.end() ? watch_for(owner.ns) : found->second.watch;
    found = selections_.insert_or_assign(owner, Selection{labels, std::move(selector), std::move(watch)}).first;
  }
  Selection& selection = found->second;
  if (!selection.pods && selection.watch->is_synced()) {
    selection.pods = selection.watch->find(owner.ns);
    std::erase_if(*selection.pods, [&](const Object& pod) { return !selection.selector.matches_labels(*pod); });
  }
  return selection.pods;
}

void PodSelections::release(const ObjectKey& owner) {
  decltype(selections_)::node_type ended;
  const std::scoped_lock lock(mutex_);
  ended = selections_.extract(owner);
}

std::shared_ptr<Cache> PodSelections::watch_for(const std::string& ns) {
  std::erase_if(watches_, [](const auto& entry) { return entry.second.expired(); });
  const bool has_own = watches_.contains(ns) || (!watches_.contains("") && watches_.size() < max_namespace_watches);
  const std::string scope = has_own ? ns : "";
  std::shared_ptr<Cache> watch = watches_[scope].lock();
  if (watch) return watch;
  watch =
      std::make_shared<Cache>(client_, pods,
                              Cache::Options{.query = {.ns = scope},
                                             .on_change = [this](const Json& pod) { notify(namespace_of(pod), &pod); },
                                             .on_synced = [this, scope] { notify(scope, nullptr); },
                                             .index = [](const Json& pod) { return Strings{namespace_of(pod)}; },
                                             .trim = trim_});
  watches_[scope] = watch;
  return watch;
}

void PodSelections::notify(const std::string& ns, const Json* pod) {
  const std::scoped_lock lock(mutex_);
  for (auto each = selections_.lower_bound({ns, ""}); each != selections_.end() && (ns.empty() || each->first.ns == ns);
       ++each) {
    if (pod != nullptr && !each->second.selector.matches_labels(*pod)) continue;
    each->second.pods.reset();
    on_change_(each->first);
  }
}

}  // namespace davit::kube
