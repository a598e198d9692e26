// One JSON line for each request, written by a thread of its own so that a slow disk delays no answer.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/files.hpp"
#include "gateway/record.hpp"
#include "gateway/request.hpp"

namespace davit::gateway {

class AccessLog {
 public:
  // "-" is standard output. A file is appended to.
  static Result<std::unique_ptr<AccessLog>> open(const std::string& path);
  explicit AccessLog(Descriptor output);

  // No part of a prompt, an answer, a query or a token is written.
  void add(const Request& request, const Record& record);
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
