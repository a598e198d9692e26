// How SageMaker's protocols spell errors and streams.
#pragma once

#include "gateway/request.hpp"

namespace davit::gateway::sagemaker {

inline constexpr std::string_view event_stream_type = "application/vnd.amazon.eventstream";
inline constexpr std::string_view control_type = "application/x-amz-json-1.1";

struct Fault {
  int status = 500;
  // For the header X-Amzn-ErrorType.
  std::string_view name;
  std::string body;
};

// The code of a refusal that holds an engine's status, other than 2xx, and the start of its answer.
inline constexpr std::string_view model_error_code = "model_error";
// SageMaker's own limit on a message.
inline constexpr size_t max_message_bytes = 2040;

Fault translate(const Refusal& refusal, Dialect dialect);
// The header lines that an engine's answer gains. For a stream, they take the place of its own.
void append_answer_fields(const Request& request, const http::Head& answer, std::string& into);

// Frames of AWS's event stream.
std::string payload_frame(std::string_view bytes);
std::string error_frame(const Refusal& refusal);

}  // namespace davit::gateway::sagemaker
