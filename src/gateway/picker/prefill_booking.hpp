// A request's slot on the prefill replica that the picker has named. A decoder's sidecar makes the call, so its end is
// not seen. The slot is left when the response begins, or else when prefill should have ended.
#pragma once

#include "gateway/dispatch/split_plan.hpp"
#include "gateway/telemetry/request_record.hpp"
#include "gateway/upstream/slot.hpp"
#include "http/event_loop.hpp"

namespace davit::gateway::picker {

class PrefillBooking final : http::EventLoop::Watcher {
 public:
  // `request` is the decoder's. `record` must outlive the booking.
  PrefillBooking(http::EventLoop& loop, Pool& pool, const routing::Request& request, const Replica& decoder,
                 RequestRecord& record);

  // Until `begin`, which is for a slot that has its replica.
  [[nodiscard]] Slot& slot() { return slot_; }
  void begin(Duration expected);
  // `status` is zero if there was no response.
  void on_response(int status);

 private:
  void on_events(std::uint32_t /*events*/) override {}
  void on_time() override { on_response(0); }

  RequestRecord& record_;
  const routing::Request request_;
  Slot slot_;
  // Empty before `begin`, and once the slot has been left.
  std::optional<TimePoint> began_;
};

}  // namespace davit::gateway::picker
