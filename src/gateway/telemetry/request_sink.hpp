// Whatever is told of each request once, when it has finished: answered, refused, failed or abandoned.
#pragma once

#include "gateway/request/request.hpp"
#include "gateway/telemetry/request_record.hpp"

namespace davit::gateway {

class RequestSink {
 public:
  virtual ~RequestSink() = default;

  // It is called on the request's own thread, so it must be safe to share between threads and must not wait.
  virtual void on_finished(const Request& request, const RequestRecord& record) = 0;
};

}  // namespace davit::gateway
