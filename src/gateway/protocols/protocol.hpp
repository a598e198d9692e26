// How a caller's protocol spells the gateway's own replies, and what it makes of an engine's response.
#pragma once

#include "gateway/request/request.hpp"

namespace davit::gateway {

struct FormattedReply {
  int status = 500;
  http::Headers headers;
  std::string body;
};

// The code of a reply that holds an engine's status, other than 2xx, and the start of its response.
inline constexpr std::string_view model_error_code = "model_error";

class Protocol {
 public:
  virtual ~Protocol() = default;

  [[nodiscard]] virtual FormattedReply format_error(const LocalReply& reply, std::string_view request_id) const = 0;
  // The last bytes of a stream that has failed.
  [[nodiscard]] virtual std::string format_stream_error(const LocalReply& reply, std::string_view request_id) const = 0;
  // For JSON of the gateway's own: its Content-Type, and whatever else the protocol asks for.
  virtual void add_local_headers(const Request& request, http::Headers& headers) const = 0;

  // Whether an engine's error reaches the caller as it is. Otherwise it is quoted in a reply with model_error_code.
  [[nodiscard]] virtual bool passes_errors() const = 0;
  // The header lines that the caller gets for those of an engine's response.
  virtual void append_fields(const Request& request, const http::Head& response, std::string& into) const = 0;
  // Whether each piece of an engine's body goes through `frame`.
  [[nodiscard]] virtual bool has_frames() const { return false; }
  [[nodiscard]] virtual std::string frame(std::string_view piece) const { return std::string(piece); }
};

const Protocol& protocol_of(Dialect dialect);

}  // namespace davit::gateway
