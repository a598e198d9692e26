// SageMaker's protocols: InvokeEndpoint, its streamed form in AWS's event stream, and the control API.
#pragma once

#include "gateway/protocols/protocol.hpp"

namespace davit::gateway {

class SageMakerProtocol final : public Protocol {
 public:
  explicit SageMakerProtocol(Dialect dialect) : dialect_(dialect) {}

  [[nodiscard]] FormattedReply format_error(const LocalReply& reply, std::string_view request_id) const override;
  [[nodiscard]] std::string format_stream_error(const LocalReply& reply, std::string_view request_id) const override;
  void add_local_headers(const Request& request, http::Headers& headers) const override;
  [[nodiscard]] bool passes_errors() const override { return false; }
  void append_fields(const Request& request, const http::Head& response, std::string& into) const override;
  [[nodiscard]] bool has_frames() const override { return dialect_ == Dialect::sagemaker_stream; }
  [[nodiscard]] std::string frame(std::string_view piece) const override;

 private:
  Dialect dialect_;
};

}  // namespace davit::gateway
