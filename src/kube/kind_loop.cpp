#include "kube/kind_loop.hpp"

#include "kube/events.hpp"

namespace davit::kube {

KindLoop::KindLoop(const Client& client, const Resource& resource, Query query, Reconcile reconcile,
                   std::function<void(const Json&)> on_change, std::vector<const Cache*> prerequisites)
    : client_(client),
      reconcile_(std::move(reconcile)),
      cache_(client, resource,
             {.query = std::move(query),
              .on_change =
                  [this, notify = std::move(on_change)](const Json& object) {
                    queue_.add(key_of(object));
                    if (notify) notify(object);
                  }}),
      loop_(queue_, {.name = resource.kind,
                     .caches = std::move(prerequisites),
                     .reconcile = std::bind_front(&KindLoop::visit, this)}) {}

Result<> KindLoop::visit(const ObjectKey& key, const std::stop_token& stop) {
  const Object object = cache_.get(key);
  if (!object) return {};
  const Result<Duration> rest = reconcile_(*object, stop);
  if (!rest && !rest.error().retryable()) {
    record_event(client_, *object, Severity::warning, "Failed", rest.error().text());
  }
  queue_.add(key, TRY(rest));
  return {};
}

}  // namespace davit::kube
