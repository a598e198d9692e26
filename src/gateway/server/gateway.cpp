#include "gateway/server/gateway.hpp"

#include "base/log.hpp"
#include "gateway/server/admin_handler.hpp"
#include "gateway/server/client_connection.hpp"
#include "gateway/server/grant_check.hpp"

namespace davit::gateway {
namespace {

constexpr Duration sweep_interval = 1s;
// For a conversation in the console, and a piece of another gateway's spool.
constexpr size_t max_admin_body_bytes = size_t{256} << 10;

std::vector<std::unique_ptr<Worker>> make_workers(GatewayState& state) {
  std::vector<std::unique_ptr<Worker>> workers;
  while (workers.size() < state.settings.threads) workers.push_back(std::make_unique<Worker>(state));
  return workers;
}

void sweep(Worker& worker) {
  worker.connections.sweep(Clock::now());
  worker.close_excess_connections();
}

}  // namespace

std::string Listeners::own_url() const {
  return fmt::format("{}://{}", cut(url, ':').first,
                     http::Address{http::own_host(inference.address), inference.address.port}.text());
}

Gateway::Gateway(GatewayState& state, Listeners listeners)
    : state_(state),
      workers_(make_workers(state)),
      gateway_listeners_(state, workers_.front()->loop, listeners.inference.address.host,
                         std::bind_front(&Gateway::accept, this)),
      picker_(std::move(listeners.picker)),
      sweeper_([this](const std::stop_token& stop) {
        GrantCheck grants;
        while (sleep_for(sweep_interval, stop)) {
          for (const auto& worker : workers_) worker->loop.post([own = worker.get()] { sweep(*own); });
          state_.peers.sweep();
          if (state_.telemetry.usage) state_.telemetry.usage->note_running();
          if (const auto table = state_.routes.get()) {
            state_.telemetry.metrics.forget(*table, Clock::now());
            grants.run(state_.keys.get(), *table);
          }
        }
      }),
      admin_(std::move(listeners.admin),
             AdminHandler(
                 state, [this] { return is_ready(); }, std::move(listeners.console)),
             {.max_body_bytes = max_admin_body_bytes, .max_connections = 64 + max_peers}) {
  Worker& first = *workers_.front();
  first.loop.call([&] {
    acceptor_.emplace(first.loop, std::move(listeners.inference),
                      [this](Descriptor socket) { accept(std::move(socket), nullptr); });
  });
}

Gateway::~Gateway() {
  state_.cold_start.close();
  stop_accepting();
  for (const auto& worker : workers_) {
    worker->loop.call([&] {
      for (const Worker::Client& client : worker->reading) client.channel->close();
      for (const Worker::Client& client : worker->busy) client.channel->close();
    });
  }
  while (state_.connections + state_.background_responses > 0) sleep_for(1ms, {});
  for (const auto& worker : workers_) worker->loop.call([&] { worker->connections.clear(); });
  state_.peers.leave();
}

bool Gateway::is_ready() const {
  return state_.peers.has_caught_up() && gateway_listeners_.is_ready() && !state_.is_draining &&
         (!picker_ || picker_->is_ready());
}

void Gateway::drain(const std::function<bool()>& is_interrupted) {
  const auto wait_while = [&](Duration limit, const std::function<bool()>& condition) {
    for (const TimePoint end = Clock::now() + limit; condition() && Clock::now() < end && !is_interrupted();) {
      sleep_for(10ms, {});
    }
  };
  // From here every answer closes its connection, so that clients move to another gateway without a failed request.
  state_.is_draining = true;
  wait_while(state_.settings.drain_delay, [] { return true; });
  stop_accepting();
  wait_while(50ms, [this] { return state_.connections > 0; });
  if (const size_t open = open_connections(); open > 0) {
    log::info("waiting up to {} for {}; a second signal stops at once", format_duration(state_.settings.drain_timeout),
              counted(static_cast<long long>(open), "request"));
  }
  wait_while(state_.settings.drain_timeout, [this] { return open_connections() > 0; });
}

size_t Gateway::open_connections() const { return state_.connections + (picker_ ? picker_->open_streams() : 0); }

void Gateway::accept(Descriptor socket, const GatewayPortPtr& port) {
  Worker& worker = *workers_[next_worker_++ % workers_.size()];
  if (&worker == workers_.front().get()) return serve_connection(worker, std::move(socket), port);
  worker.loop.post(
      [&worker, port, accepted = std::move(socket)]() mutable { serve_connection(worker, std::move(accepted), port); });
}

void Gateway::stop_accepting() {
  // The first worker is the one that accepts, so once it has stopped, the others have all they will get.
  workers_.front()->loop.call([this] { acceptor_.reset(); });
  gateway_listeners_.stop();
  for (const auto& worker : workers_) {
    worker->loop.call([&] {
      worker->closing = true;
      for (const Worker::Client& client : worker->reading) {
        if (client.session != nullptr) client.session->shut_down();
        if (client.session == nullptr && !client.has_begun) client.channel->close();
      }
    });
  }
}

}  // namespace davit::gateway
