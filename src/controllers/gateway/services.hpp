// Gives each Gateway a Service, and each port of that a target port that no other has. The Services are the only record
// of those.
#pragma once

#include "controllers/children.hpp"
#include "controllers/gateway/options.hpp"
#include "gateway_api/translation/translation.hpp"
#include "gateway_api/watch/watches.hpp"

namespace davit::controllers::gateway {

class Services {
 public:
  Services(const kube::Client& client, const Options& options, const gateway_api::Watches& watches);

  // `owner` is the gateways' own Service. Gives the outcome for each Gateway that needs one, and removes the others.
  std::map<ObjectKey, Result<>> converge(const gateway_api::Translation& translation, const Json& owner);

 private:
  // A Service's name, and one of its ports.
  using Exposure = std::pair<std::string, std::uint16_t>;

  Result<> ensure(const gateway_api::TranslatedGateway& gateway, const Json& owner);
  Result<std::uint16_t> target_port_for(const Exposure& exposure);

  const kube::Client& client_;
  const Options& options_;
  const gateway_api::Watches& watches_;
  // Ahead of the cache, which may not show a new Service yet.
  std::map<Exposure, std::uint16_t> target_ports_;
  // Ports are given in turn, so that one is reused only long after nodes have forgotten its last Service. A new
  // leader cannot know which were given last, and begins anywhere.
  std::uint16_t last_given_;
  Children children_;
};

}  // namespace davit::controllers::gateway
