// Follows an answer as a proxy passes it on, and tells the request's slot and record what the relay would have.
#pragma once

#include "gateway/record.hpp"
#include "gateway/request.hpp"
#include "gateway/slot.hpp"
#include "gateway/token_count.hpp"

namespace davit::gateway::picker {

class Answer {
 public:
  // `slot` is empty once the answer is known to come from a replica on which none is held.
  Answer(const Request& request, Record& record, std::optional<Slot>& slot)
      : request_(request), record_(record), slot_(slot) {}

  // How much of the body the proxy will show.
  enum class Sight : std::uint8_t { nothing, at_its_end, as_it_comes };
  void take_headers(int status, std::string_view content_type, Sight sight);
  void take_body(std::string_view piece);
  // When the request reached the other replica is not known, so the answer says nothing of that one's pace.
  void note_fallback() { is_fallback_ = true; }
  // Gives up the slot. `has_ended` is whether the proxy has shown the answer's end.
  void finish(bool has_ended, const BodyFacts& body);

 private:
  void begin();
  void note_output();

  const Request& request_;
  Record& record_;
  std::optional<Slot>& slot_;
  Sight sight_ = Sight::as_it_comes;
  bool is_event_stream_ = false;
  bool has_reported_start_ = false;
  bool is_fallback_ = false;
  TokenCount tokens_;
};

}  // namespace davit::gateway::picker
