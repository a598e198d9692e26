// The inference listeners with their threads, and the admin routes that report on them.
#pragma once

#include <thread>

#include "gateway/picker/server.hpp"
#include "gateway/server/gateway_listeners.hpp"
#include "http/server.hpp"

namespace davit::gateway {

struct Worker;

struct Listeners {
  http::Listener inference;
  http::Listener admin;
  std::string url;
  std::string admin_url;
  // Null if there is none.
  std::unique_ptr<picker::Server> picker;
  // For the admin routes below /console; may be null.
  http::Handler console;

  // `url`, with an address that can be called.
  [[nodiscard]] std::string own_url() const;
};

class Gateway {
 public:
  // Serves from construction on. `state` must outlive it.
  Gateway(GatewayState& state, Listeners listeners);
  // Cuts whatever is still open.
  ~Gateway();

  [[nodiscard]] bool is_ready() const;
  // Stops taking requests, and waits for those in progress until they end, time runs out or `is_interrupted` says so.
  void drain(const std::function<bool()>& is_interrupted);

 private:
  void accept(Descriptor socket, const GatewayPortPtr& port);
  [[nodiscard]] size_t open_connections() const;
  void stop_accepting();

  GatewayState& state_;
  std::vector<std::unique_ptr<Worker>> workers_;
  // These two belong to the first worker's thread.
  std::optional<http::Acceptor> acceptor_;
  size_t next_worker_ = 0;
  GatewayListeners gateway_listeners_;
  std::unique_ptr<picker::Server> picker_;
  std::jthread sweeper_;
  http::Server admin_;
};

}  // namespace davit::gateway
