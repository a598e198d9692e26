// Making and reading certificates and their keys.
#pragma once

#include "base/clock.hpp"
#include "base/text.hpp"

namespace davit::http {

// Both in PEM.
struct Identity {
  std::string certificate;
  std::string key;

  bool operator==(const Identity&) const = default;
};

// A certificate for `hosts` (names or IP addresses) that is its own authority.
Result<Identity> make_self_signed(const Strings& hosts, Duration lifetime);
// An authority that can vouch for `domains` and those below them, so that trusting it risks nothing else.
Result<Identity> make_authority(const Strings& domains, WallTime until);
// Its chain ends with the authority's certificate.
Result<Identity> issue_certificate(const Identity& authority, const Strings& hosts, WallTime until);

// Of the first certificate in a chain.
struct CertificateInfo {
  // In lower case, wildcards included.
  Strings domains;
  std::string issuer;
  WallTime expires;
};

Result<CertificateInfo> inspect_certificate(const std::string& chain);
// Whether the certificate names `host` and has not expired by `time`.
bool certifies(const std::string& chain, const std::string& host, WallTime time = {});
// Only the certificates among what a PEM file holds.
std::string certificates_in(const std::string& pem);

Result<std::string> decrypt_key(const std::string& key, const std::string& password);
// Both are 32 raw bytes.
Result<std::string> ed25519_public_key(std::string_view secret);
// The signature over SHA-256 of `bytes`, by a private key in PEM.
Result<std::string> sign_with(const std::string& key, std::string_view bytes);

}  // namespace davit::http
