// Keeps one issuer's public keys current, on a thread of its own. While the issuer is away, the last ones hold.
#pragma once

#include <thread>

#include "base/atomic_value.hpp"
#include "base/notifier.hpp"
#include "gateway/auth/sign_in/jwt.hpp"
#include "gateway/auth/sign_in/rules.hpp"
#include "kube/client.hpp"

namespace davit::gateway {

class Issuer {
 public:
  struct Keys {
    // What its tokens have as "iss".
    std::string url;
    KeySet set;
  };

  struct State {
    // Null until they have been fetched.
    std::shared_ptr<const Keys> keys;
    // When the last fetch that has ended began, and whether it failed.
    TimePoint fetched_at;
    bool is_down = false;
  };

  // `cluster` is asked for the keys of service accounts, and is null if there is none.
  Issuer(IssuerRules rules, const kube::Client* cluster);
  ~Issuer() { wanted_.close(); }

  [[nodiscard]] const IssuerRules& rules() const { return rules_; }
  [[nodiscard]] std::shared_ptr<const State> state() const { return state_.get(); }
  // It happens within a second, however often it is asked for.
  void request_fetch() { wanted_.notify(); }

 private:
  void run(const std::stop_token& stop);
  [[nodiscard]] Result<Keys> fetch(const std::stop_token& stop) const;
  [[nodiscard]] Result<Json> get(const std::string& url, const std::stop_token& stop) const;

  IssuerRules rules_;
  const kube::Client* cluster_;
  http::Client transport_;
  AtomicValue<State> state_;
  Notifier wanted_;
  std::jthread thread_;
};

}  // namespace davit::gateway
