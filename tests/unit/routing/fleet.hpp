// A router over a few replicas, with a clock that the test moves.
#pragma once

#include <deque>

#include "routing/peer_requests.hpp"
#include "support.hpp"

namespace davit::routing {

// Prompts with one name begin alike.
inline Request prompt(const std::string& name, size_t tokens = 2000) {
  Request request{.tokens = static_cast<double>(tokens), .streamed = true};
  request.prompt.set_prompt(fmt::format("{:<{}}", name, tokens * bytes_per_token));
  return request;
}

struct Fleet : PeerLink {
  struct Sent : ActiveRequest {
    Request facts;
  };

  Fleet(Router::Options options, size_t size, std::uint32_t limit = 0) : replicas(size) {
    std::vector<Replica*> all;
    for (Replica& replica : replicas) {
      replica.id = hash(std::to_string(all.size()));
      replica.limit = limit;
      all.push_back(&replica);
    }
    peers.update_router(options, all, now);
  }

  [[nodiscard]] bool has_listeners() const override { return true; }
  void publish(Update update) override { unsent.push_back(std::move(update)); }
  void request_advance() override { wants_advance = true; }

  // Delivers what it has published since the last call.
  void tell(Fleet& other) {
    std::vector<Update> updates = std::exchange(unsent, {});
    other.peers.apply(1, updates, other.now);
  }

  Sent& send(Request request) {
    Sent& sent = requests.emplace_back();
    sent.facts = std::move(request);
    sent.request = &sent.facts;
    router.enter(sent, now);
    return sent;
  }

  void finish(Sent& sent, const Usage& usage = {}) {
    router.note_first_byte(sent, HealthSignal::success, now);
    router.leave(sent, HealthSignal::unknown, usage, now);
  }

  // -1 while it waits.
  [[nodiscard]] std::ptrdiff_t place_of(const Sent& sent) const {
    return sent.choice.replica == nullptr ? -1 : sent.choice.replica - replicas.data();
  }

  // Where a request goes that ends at once.
  std::ptrdiff_t ask(Request request) {
    Sent& sent = send(std::move(request));
    const std::ptrdiff_t place = place_of(sent);
    finish(sent);
    return place;
  }

  TimePoint now{1h};
  std::vector<Replica> replicas;
  std::deque<Sent> requests;
  std::deque<Sent*> dispatched;
  Router router{[this](ActiveRequest& active) { dispatched.push_back(static_cast<Sent*>(&active)); }, this};
  PeerRequests peers{router};
  std::vector<Update> unsent;
  bool wants_advance = false;
};

}  // namespace davit::routing
