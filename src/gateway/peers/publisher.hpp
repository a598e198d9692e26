// Streams this gateway's bookings to each peer that asks: first all that it knows, and then what changes, in batches.
#pragma once

#include <list>
#include <thread>

#include "gateway/peers/context.hpp"
#include "gateway/peers/peer_message.hpp"
#include "http/server.hpp"

namespace davit::gateway {

class PeerPublisher {
 public:
  explicit PeerPublisher(const PeerContext& context);

  // For a caller that has proved itself. Returns when it leaves or falls behind, or after `close`.
  void stream(http::Responder& responder, http::Headers headers, std::string_view caller);
  // Tells the peers that this gateway is leaving.
  void close();

 private:
  struct Listener {
    std::string unsent;
    bool is_behind = false;
  };

  void run(const std::stop_token& stop);
  void flush();
  bool send_learned(http::Responder& responder) const;
  [[nodiscard]] PeerMessage restate() const;
  void relay(Listener& listener, http::Responder& responder);

  const PeerContext& context_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Listener> listeners_;
  PeerMessageWriter writer_;
  bool is_closed_ = false;
  std::jthread thread_;
};

}  // namespace davit::gateway
