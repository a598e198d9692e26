// The host names under which gateways serve one endpoint, and the certificates for them. The operator decides these,
// and hands them over as a Secret in Davit's own namespace, where no tenant can write.
#pragma once

#include "base/object.hpp"

namespace davit::api {

inline constexpr std::string_view served_names_label = "davit.dev/served-names";

struct ServedCertificate {
  // In lower case. No two endpoints have one in common.
  Strings domains;
  // Both in PEM, the chain with its leaf first. There is no key where something before the gateway ends TLS.
  std::string certificate;
  std::string key;
  // The ARN, or the name of the Secret, that they came from; empty if Davit made them.
  std::string origin;

  bool operator==(const ServedCertificate&) const = default;
};

// A DNS record that the operator has written, or is about to.
struct TrackedRecord {
  std::string zone;
  std::string name;
  std::optional<WallTime> since;

  bool operator==(const TrackedRecord&) const = default;
};

// The issuer of the certificates that Davit makes for `domains`.
struct CertificateAuthority {
  std::string certificate;
  std::string key;
  Strings domains;

  bool operator==(const CertificateAuthority&) const = default;
};

// The copy of a certificate in S3.
struct PublishedCertificate {
  std::string bucket;
  std::string key;
  std::string sha256;

  bool operator==(const PublishedCertificate&) const = default;
};

struct ServedNames {
  ObjectKey endpoint;
  // The first is the present one. Others stay for as long as their DNS records do.
  std::vector<ServedCertificate> certificates;

  // The rest is what the operator must remember. The uid is the endpoint's.
  std::string uid;
  std::vector<TrackedRecord> records;
  CertificateAuthority authority;
  std::optional<PublishedCertificate> published;

  bool operator==(const ServedNames&) const = default;
};

// Fills in the label and the data of a Secret.
void write_served_names(const ServedNames& names, Json& secret);
// Fails for a format that this version does not know.
Result<ServedNames> read_served_names(const Json& secret);

}  // namespace davit::api
