// OpenTelemetry's standard variables, as far as they are about traces.
#pragma once

#include "base/json.hpp"
#include "http/client.hpp"

namespace davit::gateway::tracing {

struct Options {
  std::string url;
  bool uses_grpc = false;
  bool compresses = false;
  http::Headers headers;
  http::ClientOptions transport;
  Duration timeout = 10s;
  StringMap resource;

  // Whether the caller's choice holds, and how many of the other traces are sampled.
  bool follows_parent = true;
  double ratio = 1;
  bool captures_content = false;

  Duration delay = 5s;
  size_t max_queued = 2048;
  size_t max_batch = 512;

  // Empty if they do not ask for traces.
  static Result<std::optional<Options>> from_environment();
};

}  // namespace davit::gateway::tracing
