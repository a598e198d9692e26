#include "gateway/discovery/held_connection.hpp"

#include <poll.h>

namespace davit::gateway {
namespace {

// Engines close a silent connection after five seconds, so each is replaced before that, with an overlap.
constexpr Duration held_for = 2s;
constexpr Duration hold_check_interval = 50ms;

}  // namespace

HeldConnection::HeldConnection(http::Address address, WallTime until, std::function<void()> on_end)
    : address_(std::move(address)), thread_([this, until, notify = std::move(on_end)](const std::stop_token& stop) {
        hold(until, stop);
        has_ended_ = true;
        if (!stop.stop_requested()) notify();
      }) {}

void HeldConnection::hold(WallTime until, const std::stop_token& stop) const {
  for (Descriptor held; WallClock::now() < until;) {
    Result<Descriptor> next = http::connect_to(address_, 1s);
    if (failed_with(next, Code::not_found) || !sleep_for(hold_check_interval, stop)) return;
    if (!next) continue;
    held = std::move(*next);
    for (const TimePoint due = Clock::now() + held_for; Clock::now() < due && !wait_for(held.get(), POLLIN, 0s);) {
      if (!sleep_for(hold_check_interval, stop)) return;
    }
  }
}

}  // namespace davit::gateway
