// What is noted about one sampled request. Bodies are only copied here, and are read on the exporter's thread.
#pragma once

#include "base/clock.hpp"
#include "base/json.hpp"

namespace davit::gateway::tracing {

struct Span {
  struct Event {
    std::string_view name;
    TimePoint time;
    Json attributes;
  };

  // In hex. The last may be empty.
  std::string trace_id;
  std::string id;
  std::string parent_id;
  std::string trace_state;
  bool captures_content = false;

  std::string name;
  TimePoint began;
  WallTime began_at;
  Duration length{};
  bool has_failed = false;
  Json attributes;
  std::vector<Event> events;

  // Empty unless content is captured.
  std::string request_body;
  // How the response begins and, if it is a longer stream, how it ends.
  std::string response_head;
  std::string response_tail;
  bool is_stream = false;

  void add_event(std::string_view event, Json details) { events.push_back({event, Clock::now(), std::move(details)}); }
  // `path` is the engine's.
  void on_request(std::string_view path, std::string_view body, std::string_view model, std::uint64_t max_tokens);
  void on_response_head(bool is_event_stream);
  void on_response_piece(std::string_view piece);

  // What the bodies add to `attributes`.
  [[nodiscard]] Json read_bodies() const;
  // Roughly.
  [[nodiscard]] size_t bytes() const {
    return 4096 + request_body.size() + response_head.size() + response_tail.size();
  }
};

}  // namespace davit::gateway::tracing
