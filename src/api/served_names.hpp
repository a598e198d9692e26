// The host names under which gateways serve one endpoint, and the certificate for them. The operator decides these, and
// hands them over as a Secret in Davit's own namespace, where no tenant can write.
#pragma once

#include "base/object.hpp"

namespace davit::api {

inline constexpr std::string_view served_names_label = "davit.dev/served-names";

struct ServedNames {
  Key endpoint;
  // In lower case. No two endpoints have one in common.
  Strings domains;
  // Both in PEM, the chain with its leaf first. Empty where something before the gateway ends TLS.
  std::string certificate;
  std::string key;
};

// Adds the label, and the entries of `data`, to a Secret that may hold others.
void write_served_names(const ServedNames& names, Json& secret);
ServedNames read_served_names(const Json& secret);

}  // namespace davit::api
