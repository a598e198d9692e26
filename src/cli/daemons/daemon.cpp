#include "cli/daemons/daemon.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include "base/log.hpp"
#include "base/metrics.hpp"

namespace davit::cli {

StopSignals become_daemon() {
  // Most threads here only wait, and an arena each would keep what every one of them once needed.
  ::mallopt(M_ARENA_MAX, 4);
  // Memory for a large request is kept for the next, which would otherwise fault in every page of it again.
  ::mallopt(M_MMAP_THRESHOLD, 2 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 16 << 20);
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    // Engines inherit this, and some programs size tables by it.
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 1 << 20));
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return {};
}

// The allocator does that by itself only at the top of a heap, where one small block can hold all below it.
std::jthread return_free_memory() {
  return std::jthread([](const std::stop_token& stop) {
    while (sleep_for(10s, stop)) ::malloc_trim(0);
  });
}

Result<http::Listener> listen_for(std::string_view flag, const http::Address& address) {
  Result<http::Listener> listener = http::listen_on(address);
  if (listener) return listener;
  const bool is_taken = listener.error().code == Code::conflict;
  return fail(listener.error())
      .next_step("{}choose another address with {}", is_taken ? "stop what uses the port, or " : "", flag);
}

void add_metrics_options(Command& command, http::MetricsAccess& access) {
  command.option("--metrics-token-file", access.token_file, "Holds the token that reads /metrics from other machines")
      .shown_as("FILE");
  command.flag("--no-metrics-auth", access.is_open, "Let anyone read /metrics");
}

Result<> check(const http::MetricsAccess& access) {
  if (access.token_file.empty() || !trim(TRY(read_file(access.token_file))).empty()) return {};
  return fail(Code::invalid, "{} holds no token", access.token_file);
}

Result<std::unique_ptr<http::Server>> serve_admin(const http::Address& address, http::MetricsAccess access,
                                                  std::function<std::string()> metrics) {
  if (address.host.empty()) return nullptr;
  http::Listener listener = TRY(listen_for("--admin-listen", address));
  log::info("admin routes on {}", listener.url());
  return std::make_unique<http::Server>(
      std::move(listener), [page = std::move(metrics), guard = std::move(access)](const http::ServerRequest& request,
                                                                                  http::Responder& responder) {
        if (request.path == "/healthz" || request.path == "/readyz") return responder.send(200, "text/plain", "ok\n");
        if (request.path == "/metrics" && !guard.admits(request)) return http::MetricsAccess::refuse(responder);
        if (request.path == "/metrics") return responder.send(200, metrics::content_type, page());
        responder.send(404, "text/plain", "the admin routes are /healthz, /readyz and /metrics\n");
      });
}

}  // namespace davit::cli
