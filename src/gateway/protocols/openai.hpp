// The protocol that engines speak themselves. Its errors are in a shape that both OpenAI's and Anthropic's clients
// raise.
#pragma once

#include "gateway/protocols/protocol.hpp"

namespace davit::gateway {

class OpenAiProtocol final : public Protocol {
 public:
  [[nodiscard]] FormattedReply format_error(const LocalReply& reply, std::string_view request_id) const override;
  [[nodiscard]] std::string format_stream_error(const LocalReply& reply, std::string_view request_id) const override;
  void add_local_headers(const Request& request, http::Headers& headers) const override;
  [[nodiscard]] bool passes_errors() const override { return true; }
  void append_fields(const Request& request, const http::Head& response, std::string& into) const override;
};

}  // namespace davit::gateway
