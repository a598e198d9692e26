// A watch and a control loop for a kind whose objects can each be settled alone.
#pragma once

#include "kube/control_loop.hpp"

namespace davit::kube {

class KindLoop {
 public:
  // Gives the time after which to look again, even if nothing has changed.
  using Reconcile = std::function<Result<Duration>(const Json& object, const std::stop_token& stop)>;

  // An error that trying again will not soon mend becomes an Event on the object.
  KindLoop(const Client& client, const Resource& resource, Query query, Reconcile reconcile,
           std::function<void(const Json&)> on_change = {}, std::vector<const Cache*> prerequisites = {});

  [[nodiscard]] const Cache& cache() const { return cache_; }
  void revisit(const ObjectKey& key) { queue_.add(key); }

 private:
  Result<> visit(const ObjectKey& key, const std::stop_token& stop);

  const Client& client_;
  Reconcile reconcile_;
  WorkQueue queue_;
  Cache cache_;
  ControlLoop loop_;
};

}  // namespace davit::kube
