#include "cli/commands/run/server.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/process.hpp"
#include "cli/support/admin.hpp"
#include "cli/support/api_options.hpp"
#include "standalone/control_plane.hpp"

namespace davit::cli {
namespace {

constexpr Duration start_time = 1min;

std::string usual_or_any(std::uint16_t port) {
  return fmt::format("127.0.0.1:{}", http::listen_on({"127.0.0.1", port}) ? port : 0);
}

Result<pid_t> start(const standalone::Folders& folders) {
  const Descriptor log = TRY(open_file(folders.server_log(), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  const ProcessSpec up{.arguments = {"davit", "up", "--data-dir", folders.root, "--listen", usual_or_any(8080),
                                     "--admin-listen", usual_or_any(8081)},
                       .environment = current_environment(),
                       .working_directory = "/",
                       .dies_with_thread = false};
  const pid_t server = TRY(spawn("/proc/self/exe", up, {.output = log.get(), .error = log.get()}));
  fmt::print(stderr, "Started `davit up` in the background; `kill {}` stops it. Its log is {}.\n", server,
             folders.server_log().native());
  return server;
}

}  // namespace

Result<kube::Config> ensure_server(const standalone::Folders& folders) {
  const bool is_running = failed_with(standalone::ControlPlane::lock(folders), Code::conflict);
  const pid_t started = is_running ? 0 : TRY(start(folders));
  // A kubeconfig and a registration may be left from an earlier run, so both are tried.
  const http::Client transport({.use_proxy = false});
  const auto reach = [&]() -> Result<kube::Config> {
    kube::Config config = TRY(kube::load_kubeconfig(folders.kubeconfig().native()));
    const auto gateways = TRY(find_gateways(kube::Client(config), std::string(system_namespace)));
    if (!TRY(transport.send({.url = gateways.front().admin_url + "/readyz"})).ok()) {
      return fail(Code::unavailable, "the gateway is not ready");
    }
    return config;
  };
  for (const TimePoint end = Clock::now() + start_time; true; sleep_for(20ms, {})) {
    Result<kube::Config> config = reach();
    if (config || Clock::now() > end) return config;
    if (started != 0 && ::waitpid(started, nullptr, WNOHANG) == started) {
      return fail(Code::unavailable, "`davit up` ended: {}", trim(read_file(folders.server_log()).value_or("")));
    }
  }
}

}  // namespace davit::cli
