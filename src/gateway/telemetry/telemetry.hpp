// All that the gateway and the picker record of their requests.
#pragma once

#include "gateway/telemetry/access_log.hpp"
#include "gateway/telemetry/capture/recorder.hpp"
#include "gateway/telemetry/request_metrics.hpp"
#include "gateway/telemetry/tracing/tracer.hpp"
#include "gateway/telemetry/usage/usage_writer.hpp"

namespace davit::gateway {

struct Telemetry {
  RequestMetrics metrics;
  // These are null if there is none.
  std::unique_ptr<AccessLog> access_log;
  std::unique_ptr<capture::Recorder> recorder;
  std::unique_ptr<tracing::Tracer> tracer;
  std::unique_ptr<UsageWriter> usage;

  // Completes the record, and tells every sink.
  void finish(const Request& request, RequestRecord& record) {
    record.total = Clock::now() - request.began;
    for (RequestSink* sink : std::initializer_list<RequestSink*>{&metrics, access_log.get(), recorder.get(),
                                                                 tracer.get(), usage ? &usage->counter() : nullptr}) {
      if (sink != nullptr) sink->on_finished(request, record);
    }
  }
};

}  // namespace davit::gateway
