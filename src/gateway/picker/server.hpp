// The endpoint picker: the gateway's router behind Envoy's ext_proc service, for proxies that carry the traffic
// themselves. It also serves gRPC's health checks.
#pragma once

#include "gateway/shared.hpp"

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
  // `shared` must outlive it.
  static Result<std::unique_ptr<Server>> start(Shared& shared, const Options& options);

  explicit Server(std::unique_ptr<State> state);
  // Cuts whatever is still open.
  ~Server();

  // What its health service says.
  [[nodiscard]] bool is_ready() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace davit::gateway::picker
