#include "standalone/pods/container.hpp"

#include <algorithm>

#include "api/container_exit.hpp"
#include "engines/output.hpp"
#include "kube/events.hpp"
#include "standalone/pods/listeners.hpp"
#include "standalone/pods/log_file.hpp"

namespace davit::standalone {
namespace {

// A run this long was a success, and the next restart is prompt again.
constexpr Duration steady_run = 1min;
constexpr Duration setup_retry_interval = 1s;
// Once a program listens where it should.
constexpr Duration listener_check_interval = 30s;
// What is wrong with a program that fails its liveness probe is seldom mended by waiting for it.
constexpr Duration unhealthy_grace = 10s;
// How podman and docker exit when they, and not the program, have failed, as for an image that cannot be pulled.
constexpr int tool_failure_code = 125;
constexpr size_t last_output_lines = 15;
constexpr size_t last_output_bytes = 2000;

Json waiting(std::string_view reason, std::string_view message = {}) {
  Json state{{"reason", reason}};
  set_unless_empty(state, "message", message);
  return {{"waiting", state}};
}

// Without output of several lines, which differs each time and would keep Events from being counted together.
std::string summary_of(Json exit) {
  if (trim(text_at(exit, "message")).contains('\n')) exit.erase("message");
  return api::describe_exit(exit);
}

}  // namespace

Container::Container(const PodHost& host, const Json& spec, Restart restart, const std::atomic<TimePoint>& kill_at,
                     std::function<void()> on_change)
    : host_(host),
      spec_(spec),
      restart_(restart),
      kill_at_(kill_at),
      on_change_(std::move(on_change)),
      log_(host.folders.log(uid_of(host.pod), text_at(spec, "name"))),
      status_({{"name", text_at(spec, "name")},
               {"image", text_at(spec, "image")},
               {"imageID", ""},
               {"ready", false},
               {"started", false},
               {"restartCount", 0},
               {"state", waiting("PodInitializing")}}) {}

bool Container::supervise(const std::stop_token& stop) {
  Backoff backoff(250ms, 30s);
  while (!stop.stop_requested()) {
    const WallTime started = WallClock::now();
    const Result<int> exit_code = run_once(stop);
    if (!exposure_.empty()) {
      // Each new start would open the port again.
      warn("ListensBeyondPod", exposure_);
      update({{"state", waiting("ErrListensBeyondPod", exposure_)}, {"ready", false}, {"started", false}});
      while (sleep_for(24h, stop)) continue;
      return false;
    }
    if (!exit_code) {
      const Json state = waiting("CreateContainerConfigError", exit_code.error().text());
      if (at(status(), "state") != state) warn("Failed", exit_code.error().text());
      update({{"state", state}});
      sleep_for(exit_code.error().retryable() ? backoff.next() : setup_retry_interval, stop);
      continue;
    }
    const Json exit{{"terminated", describe_exit(*exit_code, started)}};
    if (stop.stop_requested() || restart_ == Restart::never || (restart_ == Restart::on_failure && *exit_code == 0)) {
      update({{"state", exit}, {"ready", false}, {"started", false}});
      return *exit_code == 0;
    }
    if (WallClock::now() - started > steady_run) backoff.reset();
    const Duration pause = backoff.next();
    update({{"state", waiting("CrashLoopBackOff", "restarting after " + format_duration(pause))},
            {"lastState", exit},
            {"ready", false},
            {"started", false}});
    warn("BackOff", fmt::format("will be restarted, as it {}", summary_of(at(exit, "terminated"))));
    sleep_for(pause, stop);
  }
  return false;
}

Json Container::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

Result<int> Container::run_once(const std::stop_token& stop) {
  const Launch launch = TRY(prepare_launch(host_, spec_));
  if (const auto program = locate_program(launch.command); !program) {
    return fail(program.error()).next_step("install it, or give its full path in command");
  }
  // A power cut may have left one of the same name.
  if (runs_ == 0 && !launch.container.empty()) std::ignore = run({launch.removal(), launch.command.environment}, 1min);
  TRY(make_folders(log_.parent_path()));
  retire_log(log_, host_.folders.log(uid_of(host_.pod), text_at(spec_, "name"), true));
  TRY(write_file(log_, "", 0600));
  const std::unique_ptr<KeptProcess> process = TRY(KeptProcess::start(launch.command, log_, launch.removal()));
  for (Backoff pace(50ms, 1s); !launch.is_running();) {
    const std::optional<int> exit_code = process->wait(pace.next(), stop);
    if (exit_code == tool_failure_code) return fail(Code::unavailable, "{}", trim(last_output(1)));
    if (exit_code) return *exit_code;
    if (stop.stop_requested()) return process->kill();
  }
  update({{"state", {{"running", {{"startedAt", format_time(WallClock::now())}}}}}, {"restartCount", runs_++}});

  const Probed target{spec_, launch, host_.address()};
  const Duration grace = integer_at(host_.pod, "spec.terminationGracePeriodSeconds") * 1s;
  if (const Result<> hooked = perform(at(spec_, "lifecycle.postStart"), target, grace, stop); !hooked) {
    warn("FailedPostStartHook", hooked.error().text());
    return process->kill();
  }
  if (const std::optional<int> exit_code = monitor(*process, target, stop)) return *exit_code;
  update({{"ready", false}});
  if (stop.stop_requested()) return shut_down(*process, target, grace);
  const std::int64_t asked = integer_at(spec_, "livenessProbe.terminationGracePeriodSeconds");
  return shut_down(*process, target, asked > 0 ? asked * 1s : std::min(grace, unhealthy_grace));
}

std::optional<int> Container::monitor(KeptProcess& process, const Probed& target, const std::stop_token& stop) {
  const TimePoint began = Clock::now();
  ProbeState startup(at(spec_, "startupProbe"), false, began);
  ProbeState readiness(at(spec_, "readinessProbe"), false, began);
  ProbeState liveness(at(spec_, "livenessProbe"), true, began);
  Backoff listener_pace(250ms, 1s);
  const bool shares_network = !list_at(spec_, "ports").empty() && target.launch.container.empty();
  TimePoint listeners_due = shares_network ? began + listener_pace.next() : TimePoint::max();

  while (!stop.stop_requested() && !startup.has_failed() && !liveness.has_failed()) {
    update({{"started", startup.is_passing()}, {"ready", startup.is_passing() && readiness.is_passing()}});
    const TimePoint due =
        std::min(listeners_due, startup.is_passing() ? std::min(readiness.due(), liveness.due()) : startup.due());
    if (const std::optional<int> exit_code = process.wait(due - Clock::now(), stop)) return exit_code;

    if (Clock::now() >= listeners_due) {
      const bool is_listening = check_listeners(process);
      if (!exposure_.empty()) return process.kill();
      listeners_due = Clock::now() + (is_listening ? listener_check_interval : listener_pace.next());
    }
    if (!startup.is_passing()) {
      probe(startup, "startup", target, stop);
    } else {
      probe(readiness, "readiness", target, stop);
      probe(liveness, "liveness", target, stop);
    }
  }
  return std::nullopt;
}

void Container::probe(ProbeState& state, std::string_view name, const Probed& target, const std::stop_token& stop) {
  if (Clock::now() < state.due()) return;
  const Result<> outcome = perform(state.spec(), target, state.timeout(), stop);
  if (stop.stop_requested()) return;
  const bool had_failed = state.has_failed();
  state.record(outcome.has_value(), Clock::now());
  if (!had_failed && state.has_failed()) {
    warn("Unhealthy", fmt::format("fails its {} probe: {}", name, outcome.error().message));
  }
}

bool Container::check_listeners(const KeptProcess& process) {
  const Json::array_t& ports = list_at(spec_, "ports");
  const std::vector<http::Address> listeners = listeners_below(process.keeper());
  for (const http::Address& listener : listeners) {
    const auto is_this_port = [&](const Json& port) { return integer_at(port, "containerPort") == listener.port; };
    if (std::ranges::none_of(ports, is_this_port) || listener.host == host_.address()) continue;
    constexpr std::string_view remedy = "make it listen on $(POD_IP), as with --host $(POD_IP)";
    if (!http::is_loopback(listener.host)) {
      exposure_ =
          fmt::format("it listened on {}, where the network could reach it without a key, so it was stopped; {}",
                      listener.text(), remedy);
    } else if (!std::exchange(has_warned_of_address_, true)) {
      warn("ListensBeyondPod",
           fmt::format("listens on {}, beyond its own address, so probes and the gateway cannot reach it; {}",
                       listener.text(), remedy));
    }
  }
  return std::ranges::count(listeners, integer_at(ports.front(), "containerPort"), &http::Address::port) > 0;
}

int Container::shut_down(KeptProcess& process, const Probed& target, Duration grace) {
  const TimePoint latest = Clock::now() + grace;
  const auto time_left = [&] { return std::min(latest, kill_at_.load()) - Clock::now(); };
  if (const Result<> hooked = perform(at(spec_, "lifecycle.preStop"), target, time_left(), {}); !hooked) {
    warn("FailedPreStopHook", hooked.error().text());
  }
  process.terminate();
  while (time_left() > 0s) {
    if (const std::optional<int> exit_code = process.wait(std::min<Duration>(time_left(), 100ms), {})) {
      return *exit_code;
    }
  }
  return process.kill();
}

Json Container::describe_exit(int exit_code, WallTime started) const {
  Json exit{{"exitCode", exit_code},
            {"reason", exit_code == 0 ? "Completed" : "Error"},
            {"startedAt", format_time(started)},
            {"finishedAt", format_time(WallClock::now())}};
  if (exit_code == 0 && restart_ != Restart::always) return exit;
  const std::string log = last_output(engines::useful_log_lines);
  std::string output = engines::root_cause(log);
  if (output.empty()) output = last_lines(log, last_output_lines);
  // The round trip replaces bytes that are not UTF-8, as the API will, so that the status compares equal to its copy.
  set_unless_empty(
      exit, "message",
      parse_json(to_text(output.substr(output.size() - std::min(output.size(), last_output_bytes)))).value_or(Json()));
  return exit;
}

std::string Container::last_output(size_t lines) const {
  return without_stamps(last_lines(LogReader(log_).read(), lines));
}

void Container::update(const Json& fields) {
  std::unique_lock lock(mutex_);
  const Json before = status_;
  status_.update(fields);
  const bool changed = status_ != before;
  lock.unlock();
  if (changed) on_change_();
}

void Container::warn(std::string_view reason, const std::string& message) const {
  kube::record_event(host_.client, host_.pod, kube::Severity::warning, reason,
                     fmt::format("{}: {}", text_at(spec_, "name"), message));
}

}  // namespace davit::standalone
