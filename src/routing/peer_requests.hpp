// The requests of a router's peers. Each stands in this router's queue, and weighs on its replicas, as it does in its
// own, so that all the routers of a pool decide on one picture.
#pragma once

#include <map>
#include <unordered_map>

#include "routing/router.hpp"

namespace davit::routing {

class PeerRequests {
 public:
  explicit PeerRequests(Router& router) : router_(router) {}

  // `peer` is any number that stands for that one. The updates are moved from.
  void apply(std::uint64_t peer, std::span<Update> updates, TimePoint now);
  // Ends all its requests.
  void forget(std::uint64_t peer, TimePoint now);
  // Takes the place of Router::update, since a peer may learn of a replica sooner, or lose it later.
  void update_router(Router::Options options, std::vector<Replica*> replicas, TimePoint now);

  [[nodiscard]] bool empty() const { return peers_.empty(); }
  // About what the peer's requests take.
  [[nodiscard]] size_t bytes_of(std::uint64_t peer) const;

 private:
  struct Mirrored : ActiveRequest {
    Request facts;
    // These two hold what `facts` points to while it waits, and its dispatch while the replica is unknown here.
    std::unique_ptr<Queued> queued;
    std::unique_ptr<Update> unbooked;
    bool is_dispatched = false;
    bool has_first_byte = false;
    size_t bytes = 0;
  };
  struct Peer {
    std::unordered_map<std::uint64_t, Mirrored> requests;
    size_t bytes = 0;
  };

  void apply(Peer& peer, Update& update, TimePoint now);
  void enqueue(Mirrored& mirrored, Queued queued, TimePoint arrived);
  void book(Mirrored& mirrored, Update& dispatch, TimePoint now);

  Router& router_;
  // Those that have requests.
  std::map<std::uint64_t, Peer> peers_;
  std::unordered_map<std::uint64_t, Replica*> replicas_;
};

}  // namespace davit::routing
