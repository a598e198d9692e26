// The flags for endpoints' DNS records, which `davit up` and `davit operator` share.
#pragma once

#include "cli/support/command.hpp"
#include "controllers/exposure/options.hpp"

namespace davit::cli {

struct ExposureOptions {
  controllers::exposure::Options given;

  void add_options(Command& command) {
    command.heading("DNS records");
    command.option("--public-address", given.public_address, "The IP address or host name that they point to")
        .shown_as("HOST");
    command.option("--dns-server", given.dns_server, "Whom to ask whether they resolve, if not this machine's servers");
  }

  // `ns` is the namespace that is served, and `home_ns` is Davit's own.
  [[nodiscard]] Result<controllers::exposure::Options> resolve(std::string ns, std::string home_ns,
                                                               api::Grants grants) const {
    if (const std::string& host = given.dns_server.host;
        !host.empty() && (host.contains(':') || !http::is_ip_address(host))) {
      return fail(Code::misuse, "--dns-server takes an IPv4 address and a port");
    }
    controllers::exposure::Options options = given;
    options.ns = std::move(ns);
    options.home_ns = std::move(home_ns);
    options.grants = std::move(grants);
    return options;
  }
};

}  // namespace davit::cli
