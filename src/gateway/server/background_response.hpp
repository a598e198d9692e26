// With "background": true, an engine answers before it has done the work. The gateway then asks after the response
// until it is finished, so that its key pays for the tokens.
#pragma once

#include "gateway/server/worker.hpp"

namespace davit::gateway {

struct BackgroundResponse {
  std::string engine_id;
  std::shared_ptr<Pool> pool;
  std::shared_ptr<Replica> replica;
  EndpointPtr endpoint;
  // Both are empty for a caller without a key.
  std::shared_ptr<const Caller> caller;
  std::optional<Permits> permits;
  usage::Labels<std::string> labels;
  std::shared_ptr<RequestMetrics::Series> series;
  // What is charged if the engine never tells.
  Tokens estimate;
};

// Call it on the worker's thread.
http::Detached follow_response(Worker& worker, BackgroundResponse response);

}  // namespace davit::gateway
