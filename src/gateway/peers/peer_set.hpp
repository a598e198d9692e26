// The other gateways. It listens to each, answers those that would listen, and works out the share of each limit that
// is left when some cannot be heard.
#pragma once

#include "base/metrics.hpp"
#include "gateway/peers/publisher.hpp"
#include "gateway/peers/subscription.hpp"

namespace davit::gateway {

class PeerSet {
 public:
  struct Options {
    // What a caller must know.
    std::string token;
    // Whether that is every gateway's token, so that one which calls can be called back without having been named.
    bool is_token_shared = false;
    http::Address admin_address;
  };

  PeerSet(const AtomicValue<RouteTable>& routes, const AtomicValue<KeyRing>& keys, Accounts& accounts,
          PeerOutbox& outbox);
  ~PeerSet();

  // To be called before any of the others.
  void configure(Options options) { options_ = std::move(options); }
  // Replaces the peers that were named before. This gateway may be among them.
  void name(const std::vector<PeerAddress>& peers);
  // To be called each second.
  void sweep();
  // Stops listening, and says so to those that listen.
  void leave();

  // Whether each peer that was named at the start has told what it knows, or has failed to.
  [[nodiscard]] bool has_caught_up();
  // The handler of peer_stream_path.
  void answer(const http::ServerRequest& request, http::Responder& responder);
  void write(metrics::TextEncoder& page) const;

 private:
  struct Peer {
    std::unique_ptr<PeerSubscription> subscription;
    // False for one that was called back. It is forgotten when it has not been heard for long.
    bool is_named = false;
    TimePoint added_at;
  };

  void subscribe(const PeerAddress& address, bool is_named);
  void remove_if(const std::function<bool(const PeerAddress&, const Peer&)>& is_unwanted);
  void call_back(const http::ServerRequest& request);
  void note_wrong_token(const std::string& caller);
  std::shared_ptr<void> claim(const std::string& id);
  [[nodiscard]] routing::Share count_gateways(size_t pods) const;
  void update_share();

  PeerContext context_;
  Options options_;
  PeerPublisher publisher_{context_};
  mutable std::mutex mutex_;
  std::map<std::string, std::weak_ptr<void>> claims_;
  // Those that listen, by id, and since when.
  std::multimap<std::string, TimePoint> callers_;
  // Named peers past max_peers.
  size_t unfollowed_ = 0;
  bool were_named_ = false;
  bool has_left_ = false;
  bool has_caught_up_ = false;
  std::optional<TimePoint> catch_up_deadline_;
  // The last one whose pools were given the share.
  std::weak_ptr<const RouteTable> updated_table_;
  TimePoint quiet_until_;
  std::map<PeerAddress, Peer> peers_;
};

}  // namespace davit::gateway
