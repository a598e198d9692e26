// What the commands that keep running have in common.
#pragma once

#include "base/process.hpp"
#include "http/server.hpp"

namespace davit::cli {

// Sets the process up for a long life with many connections. Call it before any thread starts.
StopSignals become_daemon();

// A failure names `flag` as the way to choose another address.
Result<http::Listener> listen_for(std::string_view flag, const http::Address& address);

// Serves /healthz, /readyz and /metrics. Null for an address without a host.
Result<std::unique_ptr<http::Server>> serve_admin(const http::Address& address, std::function<std::string()> metrics);

}  // namespace davit::cli
