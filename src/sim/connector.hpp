// What moves KV cache between simulated engines that split prefill from decode.
#pragma once

#include <atomic>
#include <memory>

#include "sim/completion.hpp"
#include "sim/live_engine.hpp"
#include "sim/side_channel.hpp"

namespace davit::sim {

// One request's side of a transfer. As it is, it stands for a request that has none. Destroying it before its end
// tells the other engine.
class Transfer {
 public:
  Transfer() = default;
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  virtual ~Transfer() = default;

  // Waits for what must come before the engine turns to the request, and sets which part of it the engine does.
  virtual Result<> prepare(Completion& /*completion*/, const http::Responder& /*caller*/) { return {}; }
  // Takes over what the engine holds after the last token. Gives the members that a whole answer gains.
  virtual Result<Json> finish(std::unique_ptr<LiveEngine::Generation> /*generation*/,
                              const http::Responder& /*caller*/) {
    return Json::object();
  }
};

class Connector {
 public:
  explicit Connector(LiveEngine& engine) : engine_(engine) {}
  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;
  virtual ~Connector() = default;

  // Call it before the request is checked, since refusing it can concern the other engine.
  virtual Result<std::unique_ptr<Transfer>> begin(const Json& body) = 0;

  // Under the names of vLLM's NixlConnector.
  void write_metrics(metrics::TextEncoder& page, const metrics::Labels& labels) const;

 protected:
  // The decoder's end of a transfer. It gives up if `caller` leaves.
  Result<Json> fetch(const http::Address& prefill, Json arguments, const http::Responder& caller);
  // What the slower of the two engines needs for that many tokens.
  [[nodiscard]] Duration time_to_send(const PeerCall& decoder, std::int64_t tokens) const;

  LiveEngine& engine_;
  PeerClient peers_;
  std::atomic<std::uint64_t> expired_leases_ = 0;
  std::atomic<std::uint64_t> late_notifications_ = 0;

 private:
  metrics::LatencyHistogram transfer_time_;
  std::atomic<std::uint64_t> failed_transfers_ = 0;
};

}  // namespace davit::sim
