#include "gateway/server/gateway_listeners.hpp"

#include "base/log.hpp"

namespace davit::gateway {
namespace {

constexpr Duration listen_retry_interval = 1s;

}  // namespace

GatewayListeners::GatewayListeners(GatewayState& state, http::EventLoop& loop, std::string host, OnAccept on_accept)
    : state_(state),
      loop_(loop),
      host_(std::move(host)),
      on_accept_(std::move(on_accept)),
      thread_(std::bind_front(&GatewayListeners::run, this)) {}

void GatewayListeners::stop() { thread_ = {}; }

void GatewayListeners::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { state_.new_routes.notify(); });
  for (std::uint64_t seen = 0; !stop.stop_requested();
       state_.new_routes.wait(seen, Clock::now() + listen_retry_interval)) {
    const std::shared_ptr<const RouteTable> table = state_.routes.get();
    if (table && !(table->gateways.ports.empty() && acceptors_.empty())) loop_.call([&] { follow(table->gateways); });
    is_ready_ = table != nullptr;
  }
  loop_.call([this] { acceptors_.clear(); });
}

void GatewayListeners::follow(const GatewayRoutes& routes) {
  std::erase_if(acceptors_, [&](const auto& entry) { return !routes.ports.contains(entry.first); });
  for (const auto& [port, listeners] : routes.ports) {
    const auto [entry, is_new] = acceptors_.try_emplace(port);
    if (entry->second) continue;
    if (Result<http::Listener> listener = http::listen_on({host_, port->target})) {
      entry->second = std::make_unique<http::Acceptor>(
          loop_, std::move(*listener), [this, own = port](Descriptor socket) { on_accept_(std::move(socket), own); });
    } else if (is_new) {
      log::warning("a Gateway's port {} is not served yet: {}", port->number, listener.error().text());
    }
  }
}

}  // namespace davit::gateway
