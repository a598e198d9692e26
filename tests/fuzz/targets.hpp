// One function for each parser. Besides surviving any input, each is held to a rule about what it returns.
#pragma once

#include <cstdlib>
#include <string_view>

namespace davit::fuzz {

inline void require(bool holds) {
  if (!holds) std::abort();
}

// What arrives from callers, engines and peers.
void requests(std::string_view input);
void forms(std::string_view input);
void http_messages(std::string_view input);
void event_streams(std::string_view input);
void prefill_answers(std::string_view input);
void metrics_pages(std::string_view input);
void cache_events(std::string_view input);
void peer_messages(std::string_view input);

// What people write, and kubectl sends.
void quantities(std::string_view input);
void selectors(std::string_view input);
void manifests(std::string_view input);
void protobuf_objects(std::string_view input);
void traces(std::string_view input);

}  // namespace davit::fuzz
