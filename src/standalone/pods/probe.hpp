// A container's probes and hooks.
#pragma once

#include "standalone/pods/launch.hpp"

namespace davit::standalone {

struct Probed {
  const Json& container;
  const Launch& launch;
  const std::string& address;
};

// Does what a probe or a lifecycle hook says: exec, httpGet, tcpSocket, grpc or sleep.
Result<> perform(const Json& action, const Probed& target, Duration timeout, const std::stop_token& stop);

// When one probe is due, and what its results add up to.
class ProbeState {
 public:
  // A null `spec` always passes. A probe that begins as failing is tried eagerly until it first passes, so that a quick
  // engine is not kept waiting for a period; those extra tries never count against it.
  ProbeState(const Json& spec, bool begins_passing, TimePoint started);

  [[nodiscard]] TimePoint due() const { return next_try_; }
  [[nodiscard]] Duration timeout() const { return std::max<std::int64_t>(integer_at(spec_, "timeoutSeconds"), 1) * 1s; }
  [[nodiscard]] const Json& spec() const { return spec_; }
  void record(bool passed, TimePoint now);

  [[nodiscard]] bool is_passing() const { return passing_; }
  // Whether it has failed failureThreshold times in a row.
  [[nodiscard]] bool has_failed() const { return failures_ >= setting("failureThreshold", 3); }

 private:
  [[nodiscard]] std::int64_t setting(std::string_view name, std::int64_t fallback) const;

  const Json& spec_;
  bool passing_;
  bool eager_;
  std::int64_t successes_ = 0;
  std::int64_t failures_ = 0;
  TimePoint next_try_;
  TimePoint next_period_;
  Backoff eager_pace_{10ms, 500ms};
};

}  // namespace davit::standalone
