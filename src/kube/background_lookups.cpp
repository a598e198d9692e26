#include "kube/background_lookups.hpp"

namespace davit::kube {

BackgroundLookups::BackgroundLookups(std::function<void(const ObjectKey&)> on_outcome)
    : on_outcome_(std::move(on_outcome)),
      loop_(queue_, {.name = "look-up for",
                     .reconcile = [this](const ObjectKey& key, const std::stop_token& stop) -> Result<> {
                       answer(key, stop);
                       return {};
                     },
                     .workers = 4}) {}

std::optional<Result<Json>> BackgroundLookups::ask(const ObjectKey& key, const std::string& question, Call call) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[key];
  if (entry.call && entry.question == question) return entry.outcome;
  entry = {.question = question, .call = std::move(call)};
  queue_.add(key);
  return std::nullopt;
}

void BackgroundLookups::forget(const ObjectKey& key) {
  const std::scoped_lock lock(mutex_);
  entries_.erase(key);
}

void BackgroundLookups::answer(const ObjectKey& key, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  auto entry = entries_.find(key);
  if (entry == entries_.end() || (entry->second.outcome && entry->second.outcome->has_value())) return;
  const Entry asked = entry->second;
  lock.unlock();
  Result<Json> outcome = asked.call(stop);
  lock.lock();

  entry = entries_.find(key);
  if (entry == entries_.end() || entry->second.question != asked.question) return;
  if (!outcome) queue_.add(key, entry->second.backoff.next());
  const bool has_changed = outcome || !asked.outcome || asked.outcome->error().message != outcome.error().message;
  entry->second.outcome = std::move(outcome);
  lock.unlock();
  if (has_changed) on_outcome_(key);
}

}  // namespace davit::kube
