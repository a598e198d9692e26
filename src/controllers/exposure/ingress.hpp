// The Ingress and the Service by which an endpoint's domains lead to the gateways on a cluster.
#pragma once

#include "controllers/exposure/context.hpp"

namespace davit::controllers::exposure {

struct IngressClass {
  std::string name;
  // Whether it is EKS Auto Mode's, and not that of AWS's load balancer controller.
  bool is_auto_mode = false;
};

// One that makes application load balancers. It has no name if the cluster has none, or Davit may not look.
Result<IngressClass> find_ingress_class(const Context& context);

// An Ingress for the certificates that have no key, and a second name for the gateways' Service for a generated one.
Result<> ensure_ingress(const Context& context, const IngressClass& ingress_class);

// The IP address or host name that the first certificate's domain should lead to.
Result<std::string> find_public_address(const Context& context);

}  // namespace davit::controllers::exposure
