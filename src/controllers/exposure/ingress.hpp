// The Ingress and the Service by which an endpoint's domains lead to the gateways on a cluster.
#pragma once

#include "controllers/exposure/context.hpp"

namespace davit::controllers::exposure {

// That of AWS's load balancer controller; empty if the cluster has none, or Davit may not look.
Result<std::string> find_ingress_class(const Context& context);

// An Ingress for the certificates that have no key, and a second name for the gateways' Service for a generated one.
Result<> ensure_ingress(const Context& context, const std::string& ingress_class);

// The IP address or host name that the first certificate's domain should lead to.
Result<std::string> find_public_address(const Context& context);

}  // namespace davit::controllers::exposure
