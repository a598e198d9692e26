// Tells the leading operator what is asked of this gateway: a line each second, and at once when a request is held.
#pragma once

#include "gateway/shared.hpp"
#include "http/server.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway {

// Returns when the caller leaves, or the doorbell is closed.
void stream_demand(Shared& shared, const http::Incoming& request, http::Responder& responder);

// A Secret that tells operators where this gateway's stream is, and the token for it. It is written again if it goes.
class Registration {
 public:
  // Where `space` does not exist, as when Davit is run by hand, the client's default namespace is used.
  Registration(const kube::Client& client, const std::string& space, const http::Address& admin,
               const std::string& token);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

 private:
  const kube::Client& client_;
  Json secret_;
  kube::WorkQueue queue_;
  std::optional<kube::Cache> cache_;
  std::optional<kube::ControlLoop> loop_;
};

}  // namespace davit::gateway
