// What an endpoint's status says about its certificate and its DNS record.
#pragma once

#include "controllers/exposure/records.hpp"

namespace davit::controllers::exposure {

struct Report {
  // For status.tlsCertificate and status.dnsStatus; null for none.
  Json certificate;
  Json dns;
  std::vector<Condition> conditions;

  // What the endpoint's status says already.
  static Report as_stated(const Json& object);
  // `served` is why the certificate is not the wanted one, or cannot be reached.
  static Report of(const Visit& visit, const Result<>& served, const Result<std::string>& published,
                   const DnsOutcome& dns);

  bool operator==(const Report&) const = default;
};

// Records an Event if the certificate has been renewed, or its health has changed for the worse.
void announce_changes(const Visit& visit, const Report& report);

}  // namespace davit::controllers::exposure
