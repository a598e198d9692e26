// A watch and a control loop for a kind whose objects can each be reconciled alone.
#pragma once

#include "kube/control_loop.hpp"
#include "kube/events.hpp"

namespace davit::kube {

template <class T>
class SimpleController {
 public:
  // Gives the time after which to look again, even if nothing has changed.
  using Reconcile = std::function<Result<Duration>(const T& object, const std::stop_token& stop)>;

  // An error that trying again will not soon mend becomes an Event on the object.
  SimpleController(const Client& client, const Resource& resource, Query query, Reconcile reconcile,
                   std::function<void(const T&)> on_change = {}, std::vector<const Informer*> prerequisites = {})
      : client_(client),
        reconcile_(std::move(reconcile)),
        cache_(client, resource,
               {.query = std::move(query),
                .on_change =
                    [this, notify = std::move(on_change)](const T& object) {
                      queue_.add(metadata_of(object).key);
                      if (notify) notify(object);
                    }}),
        loop_(queue_, {.name = resource.kind,
                       .caches = std::move(prerequisites),
                       .reconcile = std::bind_front(&SimpleController::reconcile_key, this)}) {}

  [[nodiscard]] const Cache<T>& cache() const { return cache_; }
  void revisit(const ObjectKey& key) { queue_.add(key); }

 private:
  Result<> reconcile_key(const ObjectKey& key, const std::stop_token& stop) {
    const std::shared_ptr<const T> object = cache_.get(key);
    if (!object) return {};
    const Result<Duration> requeue_after = reconcile_(*object, stop);
    if (!requeue_after && !requeue_after.error().retryable()) {
      record_event(client_, metadata_of(*object), Severity::warning, "Failed", requeue_after.error().text());
    }
    queue_.add(key, TRY(requeue_after));
    return {};
  }

  const Client& client_;
  Reconcile reconcile_;
  WorkQueue queue_;
  Cache<T> cache_;
  ControlLoop loop_;
};

}  // namespace davit::kube
