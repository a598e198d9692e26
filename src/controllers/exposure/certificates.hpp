// Where an endpoint's certificate comes from: Davit itself, a Secret, or ACM.
#pragma once

#include "api/child_names.hpp"
#include "controllers/exposure/context.hpp"

namespace davit::controllers::exposure {

// One that has expired is given too. With `needs_key` false, a load balancer will present a certificate from ACM.
Result<api::ServedCertificate> obtain_certificate(Context& context, bool needs_key);

// The certificate of `names`, renewed if it is due. Its authority, which is kept there too, outlives many renewals, so
// that clients which trust it never notice one.
Result<api::ServedCertificate> generate_certificate(const Strings& domains, api::ServedNames& names, WallTime now);

// The Service through which a cluster reaches a generated certificate's names.
inline std::string alias_name(const ObjectKey& endpoint) { return api::dns_label_for(endpoint.name, "-tls"); }
// The ConfigMap that holds what callers must trust.
inline std::string trust_bundle_name(const ObjectKey& endpoint) {
  return api::object_name_for(endpoint.name, "-certificate");
}

}  // namespace davit::controllers::exposure
