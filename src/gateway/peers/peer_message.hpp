// What gateways tell each other, and its form on the wire: each message is a protocol buffer after its length. It has
// hashes and counts, and never a prompt's text.
#pragma once

#include <functional>

#include "gateway/auth/account_report.hpp"
#include "gateway/auth/token_bucket.hpp"
#include "routing/router.hpp"

namespace davit::peer_wire {
class Message;
}

namespace davit::gateway {

struct PeerMessage {
  // One without updates asks its router to advance.
  struct Pool {
    std::uint64_t id = 0;
    std::vector<routing::Update> updates;
    std::optional<routing::LearnedPool> learned;
    std::vector<routing::LearnedReplica> replicas;
  };

  std::vector<Pool> pools;
  std::vector<AccountReport> accounts;
  // Whether all that the sender knew when the stream began has now been sent.
  bool ends_history = false;
  // Whether the sender is stopping, and serves no more.
  bool is_leaving = false;
};

inline constexpr size_t max_peer_message_bytes = size_t{1} << 20;

class PeerMessageWriter {
 public:
  PeerMessageWriter();
  ~PeerMessageWriter();

  // Many updates or accounts are written as several messages. It may have only one replica.
  std::string write(const PeerMessage& message, TimePoint now);

 private:
  std::unique_ptr<peer_wire::Message> wire_;
};

class PeerMessageReader {
 public:
  PeerMessageReader();
  ~PeerMessageReader();

  // Calls `take` for each message that `piece` completes. It fails for one that is malformed or too large, for a flood,
  // and if `take` does.
  Result<> read(std::string_view piece, TimePoint now, const std::function<Result<>(PeerMessage&)>& take);

 private:
  std::unique_ptr<peer_wire::Message> wire_;
  size_t parsed_bytes_ = 0;
  std::string pending_;
  TokenBucket received_;
};

}  // namespace davit::gateway
