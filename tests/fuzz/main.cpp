// libFuzzer's entry. $DAVIT_FUZZ_TARGET names the parser, as its folder in corpus/ does.

#include <cstdint>
#include <map>

#include "targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace davit::fuzz;
  static const std::map<std::string_view, void (*)(std::string_view)> targets{{"cache-events", cache_events},
                                                                              {"event-streams", event_streams},
                                                                              {"forms", forms},
                                                                              {"http", http_messages},
                                                                              {"manifests", manifests},
                                                                              {"metrics", metrics_pages},
                                                                              {"peer-messages", peer_messages},
                                                                              {"protobuf", protobuf_objects},
                                                                              {"quantities", quantities},
                                                                              {"requests", requests},
                                                                              {"selectors", selectors},
                                                                              {"traces", traces},
                                                                              {"prefill-answers", prefill_answers}};
  static const char* const name = std::getenv("DAVIT_FUZZ_TARGET");
  static const auto target = targets.at(name == nullptr ? "" : name);
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
