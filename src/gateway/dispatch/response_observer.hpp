// Watches an engine's response go by, in the relay or in a proxy, and does its accounting: the request's record gets
// its times and tokens, and the slot what they show of the replica.
#pragma once

#include "gateway/dispatch/request_context.hpp"
#include "gateway/protocols/token_counter.hpp"
#include "gateway/upstream/slot.hpp"

namespace davit::gateway {

class ResponseObserver {
 public:
  // How much of the body will be seen.
  enum class Visibility : std::uint8_t { none, at_end, as_it_comes };

  ResponseObserver(const RequestContext& context, Slot& slot, RequestMetrics& metrics)
      : context_(context),
        slot_(&slot),
        metrics_(metrics),
        uses_model_(context.request.method == "POST" && needs_model(context.path)) {}

  // The response comes from another replica than was chosen, on which `slot` is held unless it is null. When the
  // request reached that one is not known, so the response says nothing of its pace.
  void on_fallback(Slot* slot);
  void on_head(int status, std::string_view content_type, Visibility visibility = Visibility::as_it_comes);
  void on_piece(std::string_view piece);
  // What has been seen so far is on its way to the caller. From the first call on, the response is the request's.
  void on_delivery();
  // `error` is why the response was cut short, if it was. `response_id` is the engine's id of a stored response.
  void on_end(std::string_view error, std::string_view response_id = {});

  // Zero until the head has come.
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] bool is_success() const { return status_ / 100 == 2; }
  [[nodiscard]] bool is_event_stream() const { return is_event_stream_; }
  [[nodiscard]] const EventStream& events() const { return tokens_.events(); }
  [[nodiscard]] TimePoint last_piece_at() const { return last_piece_at_; }

 private:
  void note_first_byte();
  void note_output();
  [[nodiscard]] Tokens count_tokens(std::string_view response_id);

  const RequestContext& context_;
  Slot* slot_;
  RequestMetrics& metrics_;
  const bool uses_model_;
  int status_ = 0;
  bool is_event_stream_ = false;
  bool is_fallback_ = false;
  Visibility visibility_ = Visibility::as_it_comes;
  TokenCounter tokens_;
  // How many events of output the slot has been told of; empty until it has been told of any output.
  std::optional<std::uint64_t> noted_events_;
  // Null unless the gaps of a stream are being timed.
  std::shared_ptr<RequestMetrics::Series> series_;
  TimePoint last_piece_at_;
};

}  // namespace davit::gateway
