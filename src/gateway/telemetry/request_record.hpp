// What became of one request, for metrics, the access log, capture, usage and traces.
#pragma once

#include "gateway/protocols/usage_reader.hpp"
#include "gateway/request/local_reply.hpp"
#include "gateway/telemetry/tracing/span.hpp"
#include "gateway/upstream/replica.hpp"

namespace davit::gateway {

// For a request to a model with roles.
struct SplitRecord {
  // Whether the answer came, or was to come, from a prefill replica's KV cache.
  bool is_split = false;
  // Why or why not. It is empty for a model without roles.
  std::string_view reason;
  // On prefill replicas, and the last of those.
  int attempts = 0;
  std::shared_ptr<Replica> replica;
  // From calling that one until its answer; empty if none was seen.
  std::optional<Duration> prefill_time;
  ReplicaTime replica_time;
};

struct RequestRecord {
  int status = 0;
  // In SageMaker's protocol, the caller is told another.
  int sent_status = 0;
  // Why the answer is not the engine's, or is not whole; empty if it is.
  std::string_view error;
  // Whether its caller was admitted, and asked for a model's work. Only such requests count as usage.
  bool is_inference = false;
  // The HTTPRoute that it matched; empty on the gateway's own port.
  std::string_view route;
  std::string_view model;
  // Why another model than the caller's was tried; empty if none was.
  std::string_view fallback_reason;
  // Whether the pool has a model of that name.
  bool is_model_listed = false;
  std::string_view team;
  std::string_view key_id;
  EndpointPtr endpoint;
  std::shared_ptr<Replica> replica;
  std::string_view why_chosen;
  int attempts = 0;
  SplitRecord split;
  // Those in which an engine had the request and failed, over all of its models.
  int failed_deliveries = 0;
  // From the request's first byte until its last, in the queue, and until the answer's first byte and last.
  Duration reading{};
  Duration queued{};
  std::optional<Duration> first_byte;
  Duration total{};
  // Only a stream shows it.
  std::optional<Duration> first_token;
  // A request that no model worked for has used none.
  Tokens tokens{.prompt = 0, .output = 0};
  // The engine's id of a stored response that it was still working on when it answered; empty if there is none.
  std::string unfinished_response;
  // Its share.
  ReplicaTime replica_time;
  // Null unless it is traced.
  std::shared_ptr<tracing::Span> span;
  std::uint64_t received_bytes = 0;
  std::uint64_t sent_bytes = 0;

  // A prompt is paid for once an engine has taken it, even if the caller then leaves. A WebSocket has status 101.
  [[nodiscard]] bool was_taken() const { return status / 100 == 2 || status == 101 || status == caller_left_status; }
  // Whether the engine failed an answer that had begun as a success.
  [[nodiscard]] bool is_broken() const {
    return status / 100 == 2 && (error == "engine_failed" || error == "engine_timeout");
  }
};

}  // namespace davit::gateway
