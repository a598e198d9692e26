// The gateway's flags, which `davit up` and `davit gateway` share.
#pragma once

#include "base/process.hpp"
#include "cli/support/command.hpp"
#include "gateway/server/gateway.hpp"

namespace davit::cli {

struct GatewayOptions {
  http::Address address{"127.0.0.1", 8080};
  http::Address admin_address{"127.0.0.1", 8081};
  gateway::Settings settings;
  http::MetricsAccess metrics_access;
  std::string access_log;
  Strings certificates;
  Strings certificate_keys;
  gateway::picker::Options picker;
  std::string spool_folder;
  size_t spool_bytes = size_t{1} << 30;

  void add_options(Command& command);

  // Takes the ports and opens the files, so that a mistake shows before anything else has started.
  [[nodiscard]] Result<gateway::Listeners> prepare(gateway::GatewayState& state) const;
  // `usual_spool` is for when no flag names one.
  [[nodiscard]] Result<> prepare_capture(gateway::capture::Permissions permissions, const fs::path& usual_spool,
                                         gateway::GatewayState& state) const;
};

// Serves until a signal comes, and then drains. `on_ready` is called once the gateway knows its routes and keys.
void serve_until_signalled(gateway::Gateway& gateway, const StopSignals& signals,
                           const std::function<void()>& on_ready);

}  // namespace davit::cli
