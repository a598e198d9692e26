// What one key has used of its limits, in this gateway and in its peers.
#pragma once

#include <memory>
#include <mutex>

#include "gateway/auth/api_key.hpp"
#include "gateway/auth/key_report.hpp"
#include "gateway/auth/token_bucket.hpp"
#include "gateway/peer_outbox.hpp"
#include "gateway/request/local_reply.hpp"

namespace davit::gateway {

class Permit;

class KeyUsage : public std::enable_shared_from_this<KeyUsage> {
 public:
  // Of this gateway alone. The first two are since it started.
  struct Totals {
    std::uint64_t requests = 0;
    std::uint64_t tokens = 0;
    std::uint32_t in_flight = 0;
  };

  // `outbox` is null for a key that no peer knows.
  KeyUsage(const ApiKey& key, PeerOutbox* outbox) : id_(key.id), outbox_(outbox) { set_limits(key); }

  void set_limits(const ApiKey& key);
  // `estimated_tokens` are charged at once, so that a burst of long prompts cannot all slip in.
  // Without them the request needs no model, and only the limit on requests a minute can refuse it.
  HttpResult<Permit> acquire(std::optional<std::uint64_t> estimated_tokens, TimePoint now);
  // Whether it is at its limit of requests at once only with those of its peers.
  [[nodiscard]] bool is_filled_by_peers() const;
  [[nodiscard]] Totals totals() const;

  // What has changed since the last call.
  KeyReport take_report();
  // For a peer that has just begun to listen; empty if there is nothing to tell.
  std::optional<KeyReport> restate(TimePoint now);
  // `in_flight_before` is that of the same peer's last report.
  void apply(const KeyReport& report, std::uint32_t in_flight_before, TimePoint now);

 private:
  friend class Permit;

  void release(std::uint64_t charged, std::uint64_t used, TimePoint now);
  void spend(double requests, double tokens, TimePoint now);
  void note_for_peers(std::int64_t requests, std::int64_t tokens);
  [[nodiscard]] bool is_at_concurrency_limit() const;
  [[nodiscard]] std::uint32_t share_of(std::uint32_t limit) const;
  [[nodiscard]] double weight_against(std::uint32_t limit) const;

  const std::string id_;
  PeerOutbox* const outbox_;
  mutable std::mutex mutex_;
  // Zero is no limit.
  std::uint32_t max_concurrency_ = 0;
  std::uint32_t requests_per_minute_ = 0;
  std::uint32_t tokens_per_minute_ = 0;
  Totals totals_;
  std::uint64_t peers_in_flight_ = 0;
  TokenBucket requests_;
  TokenBucket tokens_;
  // Set while the outbox holds this key.
  std::optional<KeyReport> unreported_;
};

// One request's share of its key's limits, for as long as it lives.
class Permit {
 public:
  Permit() = default;
  Permit(Permit&&) = default;
  ~Permit();

  // What the request really used. Without this call, it used nothing.
  void settle(std::uint64_t tokens) { used_ = tokens; }

 private:
  friend class KeyUsage;

  std::shared_ptr<KeyUsage> usage_;
  std::uint64_t charged_ = 0;
  std::uint64_t used_ = 0;
};

}  // namespace davit::gateway
