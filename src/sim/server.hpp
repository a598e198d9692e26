// The simulated engine behind OpenAI's API. Its answers count upwards, "1 2 3", so a test can tell that one is whole.
#pragma once

#include "base/json.hpp"
#include "http/server.hpp"
#include "sim/live_engine.hpp"

namespace davit::sim {

struct ServerOptions {
  std::string model = "sim";
  Profile profile;
  // For a request that sets no limit.
  std::uint64_t output_tokens = 16;
  // Until this has passed, every route answers 503, as while weights load.
  Duration load_time{};
};

class Server {
 public:
  Server(http::Listener listener, ServerOptions options);

 private:
  void handle(const http::Incoming& request, http::Responder& responder);
  void complete(const Json& body, std::string_view request_id, http::Responder& responder);

  ServerOptions options_;
  std::string address_;
  TimePoint ready_at_;
  LiveEngine engine_;
  http::Server server_;
};

}  // namespace davit::sim
