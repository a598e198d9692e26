// Gives each sampled request one span, between its caller's and its engine's, with OpenTelemetry's GenAI attributes.
#pragma once

#include "gateway/telemetry/request_sink.hpp"
#include "gateway/telemetry/tracing/exporter.hpp"

namespace davit::gateway::tracing {

class Tracer final : public RequestSink {
 public:
  explicit Tracer(Options options) : options_(std::move(options)) {}

  // Takes the caller's traceparent and tracestate, and returns the traceparent for the engine. If the request is
  // sampled, its record gains a span.
  std::string begin(std::string_view parent, std::string_view state, Request& request, RequestRecord& record) const;
  void on_finished(const Request& request, const RequestRecord& record) override;
  void write(metrics::TextEncoder& page) const { exporter_.write(page); }

 private:
  const Options options_;
  Exporter exporter_{options_};
};

}  // namespace davit::gateway::tracing
