// What a router tells its peers, the other gateways' routers for the same pool, of each of its own requests.
#pragma once

#include <variant>

#include "routing/replica.hpp"

namespace davit::routing {

// An update goes out at once if none has for this long, and otherwise with the others that are then due.
inline constexpr Duration exchange_interval = 2ms;

// All that decides its turn and its replica. The fields are those of ActiveRequest, its request and its place.
struct Queued {
  Fingerprint prompt;
  double tokens = 0;
  bool streamed = false;
  Prefill prefill = Prefill::here;
  std::string model;
  std::uint64_t session = 0;
  std::int64_t priority = 0;
  std::string team;
  std::uint64_t group = 0;
  std::uint64_t revision = 0;
  std::vector<std::uint64_t> subset;
  // From its arrival until it is due.
  Duration delay{};
  double cost = 0;
  WallTime stamp;
};

struct Dispatched {
  // Whole, since using a block again keeps it in the cache.
  Fingerprint prompt;
  double tokens = 0;
  bool streamed = false;
  Prefill prefill = Prefill::here;
  std::uint64_t replica = 0;
  double uncached_tokens = 0;
  double saved_tokens = 0;
};

struct FirstByte {
  bool is_answer = false;
};

struct Ended {
  std::optional<Usage> usage;
};

// One that repeats an earlier one changes nothing.
struct Update {
  // Unique in its router.
  std::uint64_t request = 0;
  TimePoint at;
  std::variant<Ended, FirstByte, Dispatched, Queued> change;
};

// A router's way to its peers.
class PeerLink {
 public:
  PeerLink() = default;
  PeerLink(const PeerLink&) = delete;
  PeerLink& operator=(const PeerLink&) = delete;
  virtual ~PeerLink() = default;

  [[nodiscard]] virtual bool has_listeners() const = 0;
  virtual void publish(Update update) = 0;
  // Asks for `advance` to be called on this router, and on its peers, with the next exchange.
  virtual void request_advance() = 0;
};

}  // namespace davit::routing
