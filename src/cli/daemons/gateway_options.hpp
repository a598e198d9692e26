// The gateway's flags, which `davit up` and `davit gateway` share.
#pragma once

#include "base/process.hpp"
#include "cli/support/command.hpp"
#include "gateway/auth/key_store.hpp"
#include "gateway/server/gateway.hpp"

namespace davit::cli {

// The parts of a gateway that follow its keys, store its usage and ask its issuers. They call the API, so they must end
// before its client does, and not with the rest of the gateway's state.
class CallerServices {
 public:
  CallerServices(gateway::GatewayState& state, std::unique_ptr<gateway::KeyStore> key_store)
      : keys(std::move(key_store)), state_(state) {}
  CallerServices(const CallerServices&) = delete;
  ~CallerServices() {
    state_.telemetry.usage.reset();
    state_.sign_in.reset();
  }

  // Null if there are none.
  const std::unique_ptr<gateway::KeyStore> keys;

 private:
  gateway::GatewayState& state_;
};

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
  std::string sign_in_file;
  Strings instance_prices;
  bool no_usage = false;

  void add_options(Command& command);

  // Takes the ports and opens the files, so that a mistake shows before anything else has started.
  [[nodiscard]] Result<gateway::Listeners> prepare(gateway::GatewayState& state) const;
  // `usual_spool` is for when no flag names one.
  [[nodiscard]] Result<> prepare_capture(gateway::capture::Permissions permissions, const fs::path& usual_spool,
                                         gateway::GatewayState& state) const;
  // The stores may be null. `cluster` is null if there is none, and must otherwise outlive the result.
  [[nodiscard]] Result<std::unique_ptr<CallerServices>> start_caller_services(std::unique_ptr<gateway::KeyStore> keys,
                                                                              std::unique_ptr<usage::Store> usage,
                                                                              const kube::Client* cluster,
                                                                              gateway::GatewayState& state) const;
  [[nodiscard]] Result<api::InstancePrices> read_prices() const;
};

// Serves until a signal comes, and then drains. `on_ready` is called once the gateway knows its routes and keys.
void serve_until_signalled(gateway::Gateway& gateway, const StopSignals& signals,
                           const std::function<void()>& on_ready);

}  // namespace davit::cli
