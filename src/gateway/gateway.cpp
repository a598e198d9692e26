#include "gateway/gateway.hpp"

#include <future>

#include "base/log.hpp"
#include "base/version.hpp"
#include "gateway/capture/handover.hpp"
#include "gateway/demand_stream.hpp"
#include "gateway/session.hpp"

namespace davit::gateway {
namespace {

constexpr Duration sweep_interval = 1s;
// For a conversation in the console, and a piece of another gateway's spool.
constexpr size_t max_admin_body_bytes = size_t{256} << 10;

std::vector<std::unique_ptr<Worker>> make_workers(Shared& shared) {
  std::vector<std::unique_ptr<Worker>> workers;
  while (workers.size() < shared.settings.threads) workers.push_back(std::make_unique<Worker>(shared));
  return workers;
}

void run_on(Worker& worker, const std::function<void()>& work) {
  std::packaged_task<void()> task(work);
  std::future<void> done = task.get_future();
  worker.loop.post(std::move(task));
  done.wait();
}

void sweep(Worker& worker) {
  worker.upstreams.sweep(Clock::now());
  worker.shed_surplus();
}

}  // namespace

std::string Listeners::own_url() const {
  return fmt::format("{}://{}", cut(url, ':').first,
                     http::Address{http::own_host(inference.address), inference.address.port}.text());
}

Gateway::Gateway(Shared& shared, Listeners listeners)
    : shared_(shared),
      workers_(make_workers(shared)),
      picker_(std::move(listeners.picker)),
      console_(std::move(listeners.console)),
      sweeper_([this](const std::stop_token& stop) {
        while (sleep_for(sweep_interval, stop)) {
          for (const auto& worker : workers_) worker->loop.post([own = worker.get()] { sweep(*own); });
          if (const auto directory = shared_.directory.get()) shared_.meters.forget(*directory, Clock::now());
        }
      }),
      admin_(std::move(listeners.admin), std::bind_front(&Gateway::handle_admin, this),
             {.max_body_bytes = max_admin_body_bytes, .max_connections = 64}) {
  Worker& first = *workers_.front();
  run_on(first, [&] {
    acceptor_.emplace(first.loop, std::move(listeners.inference), std::bind_front(&Gateway::accept, this));
  });
}

Gateway::~Gateway() {
  shared_.held_bell.close();
  stop_accepting();
  for (const auto& worker : workers_) {
    run_on(*worker, [&] {
      for (const Worker::Client& client : worker->owing) client.channel->close();
      for (const Worker::Client& client : worker->busy) client.channel->close();
    });
  }
  while (shared_.connections + shared_.background_responses > 0) sleep_for(1ms, {});
  for (const auto& worker : workers_) run_on(*worker, [&] { worker->upstreams.clear(); });
}

bool Gateway::is_ready() const {
  return shared_.directory.get() && shared_.keys.get() && !shared_.draining && (!picker_ || picker_->is_ready());
}

void Gateway::drain(const std::function<bool()>& impatient) {
  const auto wait_while = [&](Duration limit, const std::function<bool()>& condition) {
    for (const TimePoint end = Clock::now() + limit; condition() && Clock::now() < end && !impatient();) {
      sleep_for(10ms, {});
    }
  };
  // From here every answer closes its connection, so that clients move to another gateway without a failed request.
  shared_.draining = true;
  wait_while(shared_.settings.drain_delay, [] { return true; });
  stop_accepting();
  wait_while(50ms, [this] { return shared_.connections > 0; });
  if (const size_t open = shared_.connections + shared_.picker_streams; open > 0) {
    log::info("waiting up to {} for {}; a second signal stops at once", format_duration(shared_.settings.drain_timeout),
              counted(static_cast<long long>(open), "request"));
  }
  wait_while(shared_.settings.drain_timeout, [this] { return shared_.connections + shared_.picker_streams > 0; });
}

void Gateway::accept(Descriptor socket) {
  Worker& worker = *workers_[next_worker_++ % workers_.size()];
  if (&worker == workers_.front().get()) return start_session(worker, std::move(socket));
  worker.loop.post([&worker, accepted = std::move(socket)]() mutable { start_session(worker, std::move(accepted)); });
}

void Gateway::stop_accepting() {
  // The first worker is the one that accepts, so once it has stopped, the others have all they will get.
  run_on(*workers_.front(), [this] { acceptor_.reset(); });
  for (const auto& worker : workers_) {
    run_on(*worker, [&] {
      worker->closing = true;
      for (const Worker::Client& client : worker->owing) {
        if (!client.has_begun) client.channel->close();
      }
    });
  }
}

void Gateway::handle_admin(const http::Incoming& request, http::Responder& responder) const {
  if (request.path == "/healthz") return responder.send(200, "text/plain", "ok\n");
  const bool is_report = request.path == "/metrics" || request.path == api::traffic_path;
  if (is_report && !may_read_reports(request)) return http::MetricsAccess::refuse(responder);
  if (request.path == "/metrics") return responder.send(200, metrics::content_type, metrics_page());
  if (request.path == "/demand") return stream_demand(shared_, request, responder);
  if (request.path == "/spool") return capture::receive_batch(shared_, request, responder);
  if (request.path == api::traffic_path) return responder.send(200, http::json_type, to_text(traffic().json()));
  if (console_ && (request.path == "/" || request.path.starts_with("/console/"))) return console_(request, responder);
  if (request.path != "/readyz") {
    return responder.send(404, "text/plain", "the admin routes are /healthz, /readyz and /metrics\n");
  }
  if (!is_ready()) return responder.send(503, "text/plain", shared_.draining ? "draining\n" : "starting\n");
  const Result<> health = shared_.check_health ? shared_.check_health() : Result<>();
  responder.send(health ? 200 : 503, "text/plain", (health ? "ok" : health.error().text()) + '\n');
}

bool Gateway::may_read_reports(const http::Incoming& request) const {
  if (shared_.metrics_access.admits(request)) return true;
  const auto keys = shared_.keys.get();
  return http::is_secret(request.header(api::gateway_token_header), shared_.token) ||
         (keys && keys->find_by_pass(http::bearer_token(request)));
}

api::Traffic Gateway::traffic() const {
  api::Traffic traffic;
  const auto directory = shared_.directory.get();
  const auto keys = shared_.keys.get();
  if (!directory || !keys) return traffic;
  for (const Route& route : directory->pools) {
    traffic.endpoints[route.endpoint->key.text()]["waiting"] = route.pool->waiting();
    for (const Member& member : route.pool->members()) {
      api::Traffic::Counts& counts = traffic.endpoints[member.endpoint->key.text()];
      counts["replicas"] = member.replicas.size();
      route.pool->under_lock([&] {
        for (const auto& replica : member.replicas) counts["inFlight"] += replica->in_flight;
      });
    }
  }
  shared_.meters.add_to(traffic.endpoints);
  for (const auto& [id, caller] : keys->callers()) {
    const std::scoped_lock lock(caller->usage->mutex);
    traffic.keys[fmt::format("{} {}", id, caller->key.team)] = {{"requests", caller->usage->all_requests},
                                                                {"tokens", caller->usage->all_tokens},
                                                                {"inFlight", caller->usage->in_flight}};
  }
  return traffic;
}

std::string Gateway::metrics_page() const {
  metrics::Page page;
  page.gauge("davit_build_info", "Always 1.").sample({{"version", std::string(version())}}, 1);
  page.gauge("davit_gateways", "How many gateways share each limit.").sample({}, shared_.gateways);
  page.gauge("davit_connections", "Open connections from callers.")
      .sample({}, static_cast<double>(shared_.connections));
  page.gauge("davit_buffered_bytes", "Large request bodies in memory.")
      .sample({}, static_cast<double>(shared_.buffered_bytes + shared_.unproven_bytes));
  if (shared_.access_log) {
    page.counter("davit_access_log_dropped_total", "Lines that could not be written.")
        .sample({}, static_cast<double>(shared_.access_log->dropped()));
  }
  if (shared_.recorder) shared_.recorder->write(page);
  if (const auto directory = shared_.directory.get()) shared_.meters.write(*directory, page);
  return page.text() + (shared_.other_metrics ? shared_.other_metrics() : "");
}

}  // namespace davit::gateway
