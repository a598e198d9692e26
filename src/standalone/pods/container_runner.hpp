// One container of a pod: starts its program, probes it, restarts it, and stops it with TERM and then KILL.
#pragma once

#include <atomic>
#include <mutex>

#include "api/container_exit.hpp"
#include "standalone/pods/container_shim.hpp"
#include "standalone/pods/probe.hpp"

namespace davit::standalone {

class ContainerRunner {
 public:
  struct Status {
    // As containerStatuses writes them. The second is null before a restart.
    Json state;
    Json last_state;
    std::int64_t restart_count = 0;
    bool started = false;
    bool ready = false;
    // Whether it has ended well, and for good.
    bool has_completed = false;

    bool operator==(const Status&) const = default;
  };

  // `kill_at` is when a program that was asked to stop is killed. It may be brought forward at any time.
  ContainerRunner(const PodSandbox& sandbox, const ContainerSpec& spec, const std::atomic<TimePoint>& kill_at,
                  std::function<void()> on_change);

  // Returns once `stop` is requested or no restart is due. True if the program ended well.
  bool supervise(const std::stop_token& stop);
  // Any thread may ask.
  [[nodiscard]] Status status() const;
  [[nodiscard]] const ContainerSpec& spec() const { return spec_; }

 private:
  // The exit code. An error means that the program never began.
  Result<int> run_once(const std::stop_token& stop);
  // Probes the program until it exits. Empty if it must be stopped instead.
  std::optional<int> monitor(ShimProcess& process, const ProbeTarget& target, const std::stop_token& stop);
  void probe(ProbeState& state, std::string_view name, const ProbeTarget& target, const std::stop_token& stop);
  // False while it does not listen on its first port yet. It sets `exposure_error_` if the network can reach the
  // program.
  bool check_listeners(const ShimProcess& process);
  int shut_down(ShimProcess& process, const ProbeTarget& target, Duration grace);
  [[nodiscard]] api::ContainerExit exit_of(int exit_code, WallTime started) const;
  [[nodiscard]] std::string last_output(size_t lines) const;
  void update(const std::function<void(Status&)>& change);
  void note_stopped(const Json& state, bool has_completed = false);
  void warn(std::string_view reason, const std::string& message) const;

  const PodSandbox& sandbox_;
  const ContainerSpec& spec_;
  const std::atomic<TimePoint>& kill_at_;
  std::function<void()> on_change_;
  fs::path log_;
  std::int64_t runs_ = 0;
  // Why the program was stopped for good; empty if it was not.
  std::string exposure_error_;
  bool has_warned_of_address_ = false;
  mutable std::mutex mutex_;
  Status status_;
};

}  // namespace davit::standalone
