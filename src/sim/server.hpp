// The simulated engine behind vLLM's routes. tests/engines holds it to what the real engines do.
#pragma once

#include "base/json.hpp"
#include "http/server.hpp"
#include "sim/adapters.hpp"
#include "sim/completion.hpp"
#include "sim/connector.hpp"
#include "sim/response_builder.hpp"

namespace davit::sim {

struct ServerOptions {
  std::string model = "sim";
  Lengths lengths;
  AdapterOptions adapters;
  // Until this has passed, every route answers 503, as llama.cpp's do while weights load.
  Duration load_time{};
  // What the routes below /v1 want as a bearer token; empty for none.
  std::string key = environment("VLLM_API_KEY");
};

// All that SGLang's ranks above 0 serve.
void answer_health_checks(const http::ServerRequest& request, http::Responder& responder);

class Server {
 public:
  // `connector` is null unless the engine takes a role. Both must outlive the server.
  Server(http::Listener listener, ServerOptions options, LiveEngine& engine, Connector* connector);

 private:
  void handle(const http::ServerRequest& request, http::Responder& responder);
  // It fails only before it has sent anything.
  Result<> handle_prompt(const http::ServerRequest& request, http::Responder& responder);
  // It fails if the transfer does.
  Result<> complete(Completion& completion, Transfer& transfer, ResponseBuilder::Names names,
                    http::Responder& responder);
  [[nodiscard]] std::string metrics_page() const;

  ServerOptions options_;
  std::string address_;
  TimePoint ready_at_;
  Adapters adapters_;
  LiveEngine& engine_;
  Connector* connector_;
  http::Server server_;
};

}  // namespace davit::sim
