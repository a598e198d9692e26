// The keys in force, and what each has used of its limits.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/clock.hpp"
#include "gateway/auth/api_key.hpp"
#include "gateway/request/local_reply.hpp"

namespace davit::gateway {

// A limit per minute, as a bucket that holds one minute's worth. It keeps what was spent, so the limit may change.
class TokenBucket {
 public:
  // How long until `needed` is left; zero if it is.
  Duration wait_for(double needed, double per_minute, TimePoint now);
  void spend(double amount) { spent_ = std::max(0.0, spent_ + amount); }

 private:
  double spent_ = 0;
  TimePoint refilled_;
};

struct KeyUsage {
  std::mutex mutex;
  std::uint32_t in_flight = 0;
  // Since the gateway started.
  std::uint64_t all_requests = 0;
  std::uint64_t all_tokens = 0;
  TokenBucket requests;
  TokenBucket tokens;
};

struct Caller {
  ApiKey key;
  std::shared_ptr<KeyUsage> usage;
  std::string signing_key;
  // The same for every key of its team, in every gateway, and known to no caller.
  std::string team_secret;
  // Whether it has an admin token, and so may be told which replica answered.
  bool is_administrator = false;
};

// Empty for a caller without a key.
inline std::string_view team_secret_of(const Caller* caller) {
  return caller != nullptr ? caller->team_secret : std::string_view();
}

class KeyRing {
 public:
  // Usage is carried over from `earlier`, which may be null.
  KeyRing(const std::vector<ApiKey>& keys, const KeyRing* earlier, std::string_view install_secret);

  [[nodiscard]] bool empty() const { return callers_.empty(); }
  // Null for a token that is unknown or revoked.
  [[nodiscard]] std::shared_ptr<const Caller> find(std::string_view token) const;
  // The same, for a caller that has yet to prove that the key is its own.
  [[nodiscard]] std::shared_ptr<const Caller> find_by_id(std::string_view id) const;
  [[nodiscard]] Result<std::shared_ptr<const Caller>> find_by_admin_token(std::string_view token) const;
  [[nodiscard]] const std::map<std::string, std::shared_ptr<const Caller>, std::less<>>& callers() const {
    return callers_;
  }

 private:
  std::map<std::string, std::shared_ptr<const Caller>, std::less<>> callers_;
  std::string install_secret_;
};

// One request's share of its key's limits, for as long as it lives.
class Permit {
 public:
  // `estimated_tokens` are charged at once, so that a burst of long prompts cannot all slip in.
  // Without them the request needs no model, and only the limit on requests a minute can refuse it.
  static HttpResult<Permit> acquire(const Caller& caller, std::optional<std::uint64_t> estimated_tokens,
                                    std::uint32_t gateways, TimePoint now);

  Permit() = default;
  Permit(Permit&&) = default;
  ~Permit();

  // What the request really used. Without this call, it used nothing.
  void settle(std::uint64_t tokens) { used_ = tokens; }

 private:
  std::shared_ptr<KeyUsage> usage_;
  std::uint64_t charged_ = 0;
  std::uint64_t used_ = 0;
};

}  // namespace davit::gateway
