// What an endpoint's tlsConfig, dnsConfig and their annotations ask for.
#pragma once

#include "base/object.hpp"

namespace davit::api {

inline constexpr std::string_view tls_secret_annotation = "davit.dev/tls-secret";
inline constexpr std::string_view tls_domain_annotation = "davit.dev/tls-domain";
inline constexpr std::string_view abandon_dns_annotation = "davit.dev/abandon-dns";

struct Exposure {
  bool wants_certificate = false;
  // Where it comes from. The Secret goes first, and with neither, Davit makes one.
  std::string secret;
  std::string acm_arn;
  // Empty for those that the certificate names.
  std::string domain;
  std::string publish_uri;
  std::string zone;
  // Whether records that cannot be removed may stay.
  bool abandons_records = false;

  bool operator==(const Exposure&) const = default;
};

Exposure read_exposure(const Json& object);

}  // namespace davit::api
