#include "kube/pod_selections.hpp"

namespace davit::kube {

PodSelections::PodSelections(const Client& client, std::function<void(Json&)> trim,
                             std::function<void(const std::string&)> on_change)
    : client_(client), trim_(std::move(trim)), on_change_(std::move(on_change)) {}

std::optional<std::vector<Object>> PodSelections::select(const Key& owner, const std::string& labels) {
  if (labels.empty()) {
    release(owner);
    return std::vector<Object>();
  }
  const std::scoped_lock lock(mutex_);
  auto& [watched, cache] = watches_[owner];
  if (watched != labels) {
    const auto notify = [this, space = owner.space] { on_change_(space); };
    watched = labels;
    cache = std::make_unique<Cache>(client_, pods,
                                    Cache::Options{.query = {.space = owner.space, .labels = labels},
                                                   .on_change = [notify](const Json& /*pod*/) { notify(); },
                                                   .on_synced = notify,
                                                   .trim = trim_});
  }
  return cache->is_synced() ? std::optional(cache->all()) : std::nullopt;
}

void PodSelections::release(const Key& owner) {
  const std::scoped_lock lock(mutex_);
  watches_.erase(owner);
}

}  // namespace davit::kube
