// The lines that are captured: SageMaker's JSON Lines, and the access log of an Application Load Balancer.
#pragma once

#include "gateway/request/request.hpp"
#include "gateway/telemetry/request_record.hpp"
#include "http/channel.hpp"

namespace davit::gateway::capture {

struct Payload {
  std::string content_type;
  // As much as any tier wants.
  std::string bytes;
  size_t whole_size = 0;
};

// One request and its answer, on the way from a connection to the spool.
struct CapturedRequest {
  EndpointPtr endpoint;
  // Those that take it.
  std::vector<api::CaptureTier> tiers;
  WallTime time;
  std::string inference_id;
  Payload input;
  Payload output;
  // The load balancer's tier has this instead of payloads.
  std::string access_line;

  [[nodiscard]] size_t memory() const {
    return sizeof(CapturedRequest) + input.bytes.size() + output.bytes.size() + access_line.size();
  }
};

void append_record(const CapturedRequest& captured, const api::TierSettings& settings, std::string_view event_id,
                   std::string& into);
std::string format_access_line(const Request& request, const RequestRecord& record, const http::Channel& client,
                               WallTime now);

}  // namespace davit::gateway::capture
