// What the commands that keep running have in common.
#pragma once

#include "base/process.hpp"
#include "cli/support/command.hpp"
#include "http/metrics_access.hpp"

namespace davit::cli {

// Sets the process up for a long life with many connections. Call it before any thread starts.
StopSignals become_daemon();
// For as long as the thread runs, memory that has been freed goes back to the system.
std::jthread return_free_memory();

// A failure names `flag` as the way to choose another address.
Result<http::Listener> listen_for(std::string_view flag, const http::Address& address);

void add_metrics_options(Command& command, http::MetricsAccess& access);
// Fails if the file of the token cannot be used.
Result<> check(const http::MetricsAccess& access);

// Serves /healthz, /readyz and /metrics. Null for an address without a host.
Result<std::unique_ptr<http::Server>> serve_admin(const http::Address& address, http::MetricsAccess access,
                                                  std::function<std::string()> metrics);

}  // namespace davit::cli
