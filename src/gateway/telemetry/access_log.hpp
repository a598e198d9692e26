// One JSON line for each request, written by a thread of its own so that a slow disk delays no answer.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/files.hpp"
#include "gateway/telemetry/request_sink.hpp"

namespace davit::gateway {

class AccessLog final : public RequestSink {
 public:
  // "-" is standard output. A file is appended to.
  static Result<std::unique_ptr<AccessLog>> open(const std::string& path);
  explicit AccessLog(Descriptor output);

  // No part of a prompt, an answer, a query or a token is written.
  void on_finished(const Request& request, const RequestRecord& record) override;
  // Lines lost because the output could not keep up, or refused them.
  [[nodiscard]] std::uint64_t dropped() const { return dropped_; }

 private:
  void run(const std::stop_token& stop);

  Descriptor output_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::string pending_;
  std::atomic<std::uint64_t> dropped_ = 0;
  std::jthread writer_;
};

}  // namespace davit::gateway
