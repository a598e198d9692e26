// Copies one request and its answer as they pass, and hands them to the recorder when it is destroyed, if kept.
#pragma once

#include "gateway/telemetry/capture/recorder.hpp"

namespace davit::gateway::capture {

class CaptureBuffer {
 public:
  // For an endpoint that has `capture`. Null if no tier samples this request.
  static std::unique_ptr<CaptureBuffer> begin(Recorder& recorder, const EndpointPtr& endpoint, const Request& request,
                                              std::string_view body, std::string_view answer_type);

  CaptureBuffer(Recorder& recorder, CapturedRequest captured);
  CaptureBuffer(const CaptureBuffer&) = delete;
  CaptureBuffer& operator=(const CaptureBuffer&) = delete;
  ~CaptureBuffer();

  // An attempt whose answer never reaches the caller is not recorded.
  void keep() { is_kept_ = true; }
  void add_output(std::string_view bytes) { add(bytes, max_output_, captured_.output); }

 private:
  void add(std::string_view bytes, size_t most, Payload& to);

  Recorder& recorder_;
  CapturedRequest captured_;
  size_t max_input_ = 0;
  size_t max_output_ = 0;
  bool is_kept_ = false;
  bool is_given_up_ = false;
};

}  // namespace davit::gateway::capture
