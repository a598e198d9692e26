#include "gateway/dispatch/scheduling.hpp"

#include "gateway/dispatch/tokenize.hpp"

namespace davit::gateway {

HttpResult<std::shared_ptr<const RouteTable>> admit(size_t in_progress, const Settings& settings,
                                                    const AtomicValue<RouteTable>& routes) {
  if (const size_t limit = settings.max_connections; in_progress >= limit) {
    return refuse(503, "too_many_connections", "all {} connections are in use (--max-connections)", limit);
  }
  if (std::shared_ptr<const RouteTable> table = routes.get()) return table;
  return still_starting();
}

void record_backend(const Backend& backend, const RouteTable& table, RequestRecord& record) {
  record.endpoint = backend.endpoint;
  record.is_model_listed =
      (!record.model.empty() && record.model == backend.endpoint->model) || table.serves(*backend.pool, record.model);
}

http::Task<HttpResult<routing::Request>> describe_request(const RoutingInput& input, const Backend& backend,
                                                          ConnectionPool& connections) {
  if (const HttpResult<> allowed = check_kv_transfer(input, *backend.endpoint); !allowed) {
    co_return std::unexpected(allowed.error());
  }
  routing::Request request = backend.policy->describe(input);
  if (backend.policy->strategy == routing::Strategy::kv_aware) {
    request.token_blocks = co_await tokenize(input, request, *backend.pool, connections);
  }
  co_return request;
}

http::Task<HttpResult<>> await_slot(Slot& slot, const Waiter& waiter, RequestRecord& record) {
  const TimePoint began = Clock::now();
  bool has_caller = true;
  while (has_caller) {
    const std::optional<Duration> wait = slot.time_to_wait(waiter.timeouts, waiter.wake);
    if (!wait) break;
    has_caller = co_await waiter.sleep(*wait);
  }
  record.queued += Clock::now() - began;
  if (!has_caller) co_return caller_left();
  co_return HttpResult<>();
}

void record_attempt(const Slot& slot, RequestRecord& record) {
  ++record.attempts;
  record.endpoint = slot.endpoint();
  record.replica = slot.replica();
  record.why_chosen = slot.reason();
  if (!record.span) return;
  record.span->add_event("davit.attempt", {{"davit.replica", record.replica->name},
                                           {"davit.reason", record.why_chosen},
                                           {"davit.queue_seconds", to_seconds(record.queued)}});
}

void record_prefill_attempt(const Slot& slot, RequestRecord& record) {
  ++record.split.attempts;
  record.split.replica = slot.replica();
  if (!record.span) return;
  record.span->add_event("davit.prefill_attempt", {{"davit.replica", slot.replica()->name},
                                                   {"davit.reason", slot.reason()},
                                                   {"davit.queue_seconds", to_seconds(record.queued)}});
}

void record_release(Slot& slot, RequestRecord& record) {
  ReplicaTime time = slot.leave();
  if (record.was_taken()) record.replica_time = std::move(time);
}

}  // namespace davit::gateway
