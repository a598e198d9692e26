// A Secret that tells operators where this gateway is, the token for its admin routes, and what has become of the
// records that it captured. It is written again if it goes. Gateways find their peers by these too.
#pragma once

#include "gateway/peers/peer_set.hpp"
#include "gateway/telemetry/capture/recorder.hpp"
#include "http/address.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway {

class Registration {
 public:
  struct Options {
    std::string ns;
    http::Address admin_address;
    std::string inference_url;
    std::string token;
  };

  Registration(const kube::Client& client, const Options& options, capture::Recorder& recorder, PeerSet& peers);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

 private:
  Result<> write();
  [[nodiscard]] std::vector<PeerAddress> others() const;

  const kube::Client& client_;
  capture::Recorder& recorder_;
  Json secret_;
  kube::WorkQueue queue_;
  std::optional<kube::Cache<Json>> cache_;
  std::optional<kube::ControlLoop> loop_;
};

}  // namespace davit::gateway
