// What an endpoint's tlsConfig, dnsConfig and their annotations ask for, and what its status says of them.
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

// status.tlsCertificate
struct CertificateStatus {
  Strings domain_names;
  // Valid, Expiring or Expired.
  std::string health;
  std::string expiry_time;
  // It has one of these two.
  std::string arn;
  std::string name;
  std::string issuer_name;
  // Empty unless it was published there.
  std::string s3_bucket;
  Strings s3_keys;

  static CertificateStatus read(const Json& status);
  [[nodiscard]] Json json() const;

  bool operator==(const CertificateStatus&) const = default;
};

// status.dnsStatus
struct DnsStatus {
  bool managed_by_operator = false;
  // Active, Pending or Error.
  std::string health;
  std::string message;
  std::string last_transition_time;
  std::string hosted_zone_id;
  std::string record_name;
  // Of a record that has yet to be removed.
  std::string previous_hosted_zone_id;
  std::string previous_record_name;

  static DnsStatus read(const Json& status);
  [[nodiscard]] Json json() const;

  bool operator==(const DnsStatus&) const = default;
};

}  // namespace davit::api
