#include "kube/control_loop.hpp"

#include "base/catching.hpp"
#include "base/log.hpp"

namespace davit::kube {

ControlLoop::ControlLoop(WorkQueue& queue, Options options) : queue_(queue), options_(std::move(options)) {
  for (size_t i = 0; i < options_.workers; ++i) {
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

ControlLoop::~ControlLoop() {
  for (std::jthread& worker : workers_) worker.request_stop();
}

void ControlLoop::work(const std::stop_token& stop) {
  for (const Informer* cache : options_.caches) {
    if (!cache->wait_until_synced(stop)) return;
  }
  while (const std::optional<ObjectKey> key = queue_.take(stop)) {
    const Result<> outcome = catching([&] { return options_.reconcile(*key, stop); });
    const std::scoped_lock lock(mutex_);
    if (outcome) {
      failing_.erase(*key);
    } else {
      const Duration delay = failing_.try_emplace(*key, 25ms, 30s).first->second.next();
      // Losing a race with another writer is routine, unless it keeps happening.
      const bool routine = outcome.error().code == Code::conflict || outcome.error().code == Code::not_found;
      log::write((routine && delay < 5s) || stop.stop_requested() ? log::Level::debug : log::Level::warning,
                 fmt::format("{} {}: {}", options_.name, key->text(), outcome.error().text()));
      queue_.add(*key, delay);
    }
    queue_.done(*key);
  }
}

}  // namespace davit::kube
