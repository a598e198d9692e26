#include "gateway/protocols/event_stream.hpp"

#include "support.hpp"

namespace davit::gateway {
namespace {

// Checks the stream cut into pieces of each size.
void however_cut(std::string_view stream, const std::function<void(const EventStream&)>& check) {
  for (size_t size = 1; size <= stream.size(); ++size) {
    SCOPED_TRACE(fmt::format("{} in pieces of {}", stream, size));
    EventStream events;
    for (size_t at = 0; at < stream.size(); at += size) events.observe(stream.substr(at, size));
    check(events);
  }
}

TEST(EventStream, FindsEachEnginesErrorEvent) {
  for (const std::string_view stream : {
           "data: {\"error\": {\"message\": \"dead\", \"code\": 500}}\n\ndata: [DONE]\n\n",
           "data:{\"error\":\"dead\"}\r\n\r\n",
           "data: {\"object\":\"error\",\"message\":\"dead\"}\n\n",
           "error: {\"code\":500,\"message\":\"dead\"}\n\n",
           "event: message_start\ndata: {}\n\nevent: error\ndata: {\"error\":{\"message\":\"dead\"}}\n\n",
           "event: response.failed\ndata: {\"response\":{\"error\":{\"message\":\"dead\"}}}\n\n",
       }) {
    however_cut(stream, [](const EventStream& events) {
      const StreamError error = events.error().value_or(StreamError());
      EXPECT_EQ(error.message, "dead");
      EXPECT_FALSE(error.is_refusal || events.has_output());
    });
  }
}

TEST(EventStream, TellsARefusalFromAFailure) {
  however_cut("data: {\"error\":{\"message\":\"too long\",\"code\":400}}\n\n",
              [](const EventStream& events) { EXPECT_TRUE(events.error().value_or(StreamError()).is_refusal); });
  however_cut("data: {\"error\":{\"message\":\"EngineCore encountered an issue.\",\"code\":400}}\n\n",
              [](const EventStream& events) {
                EXPECT_FALSE(events.error().value_or(StreamError{.is_refusal = true}).is_refusal);
              });
}

TEST(EventStream, TakesNoTextOfTheModelsForAMarker) {
  however_cut("data: {\"text\":\"data: [DONE]\"}\n\ndata: {\"error\":null,\"text\":\"{\\\"error\\\":{\"}\n\n",
              [](const EventStream& events) {
                EXPECT_EQ(events.output_events(), 2);
                EXPECT_FALSE(events.is_closed() || events.error());
              });
}

TEST(EventStream, OpeningEventsAndCommentsAreNoOutput) {
  however_cut("event: response.created\ndata: {}\n\nevent: response.in_progress\ndata: {}\n\n",
              [](const EventStream& events) { EXPECT_TRUE(events.is_opening()); });
  however_cut(": ping\n\n",
              [](const EventStream& events) { EXPECT_FALSE(events.has_output() || events.is_opening()); });
}

}  // namespace
}  // namespace davit::gateway
