// Holds a stream from one other gateway, and calls again whenever that ends.
#pragma once

#include <thread>

#include "base/notifier.hpp"
#include "gateway/peers/context.hpp"
#include "http/client.hpp"

namespace davit::gateway {

struct PeerAddress {
  http::Address admin;
  std::string token;

  auto operator<=>(const PeerAddress&) const = default;
};

class PeerSubscription {
 public:
  enum class Standing : std::uint8_t {
    // The first call has yet to succeed or fail.
    calling,
    heard,
    // It may be serving, on its share of each limit.
    unheard,
    // It has left, has not started, or is this gateway itself.
    absent,
  };
  struct Status {
    Standing standing = Standing::calling;
    // Of the gateway that last answered there; empty if none has.
    std::string id;
    // Until when it was last heard.
    TimePoint heard_at;
    // How often it has sent what could not be taken.
    std::uint64_t faults = 0;
  };
  struct Owner {
    const PeerContext& context;
    // For calls back.
    std::string own_address;
    // One gateway may have two addresses, and must be heard at only one. The result is null while another subscription
    // holds the id.
    std::function<std::shared_ptr<void>(const std::string& id)> claim;
    std::function<void()> on_change;
  };

  PeerSubscription(PeerAddress address, Owner owner);
  PeerSubscription(const PeerSubscription&) = delete;
  PeerSubscription& operator=(const PeerSubscription&) = delete;
  ~PeerSubscription() {
    thread_.request_stop();
    call_due_.close();
  }

  [[nodiscard]] Status status() const;
  // Cuts short the pause between two calls.
  void call_now() { call_due_.notify(); }

 private:
  void run(const std::stop_token& stop);
  // Returns why the stream ended, or never began.
  Error call(const std::stop_token& stop);
  [[nodiscard]] Result<std::string> identify(const http::Response& head, std::string_view nonce) const;
  [[nodiscard]] Standing standing_after(const Error& ending) const;
  void note_ending(const Error& ending);
  void set_standing(Standing standing);

  PeerAddress address_;
  Owner owner_;
  http::Client transport_{{.use_proxy = false}};
  mutable std::mutex mutex_;
  Status status_;
  // Whether the last gateway that was heard there said that it was leaving.
  bool has_left_ = false;
  // As last logged.
  std::string last_ending_;
  Notifier call_due_;
  std::jthread thread_;
};

}  // namespace davit::gateway
