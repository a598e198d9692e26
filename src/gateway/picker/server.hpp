// The endpoint picker: the gateway's router behind Envoy's ext_proc service, for proxies that carry the traffic
// themselves. It also serves gRPC's health checks.
#pragma once

#include "gateway/picker/context.hpp"

namespace davit::gateway::picker {

struct Options {
  // The host is empty if there is to be no picker.
  http::Address address;
  // With a certificate made at the start, which proxies do not verify.
  bool tls = false;
  // NAMESPACE/NAME of the pool for calls that name none; may be empty.
  std::string pool;
};

class Server {
  class State;

 public:
  static Result<std::unique_ptr<Server>> start(const Context& context, const Options& options);

  explicit Server(std::unique_ptr<State> state);
  // Cuts whatever is still open.
  ~Server();

  // What its health service says.
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] size_t open_streams() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace davit::gateway::picker
