// What an endpoint's status says about its certificate and its DNS record.
#pragma once

#include "controllers/exposure/records.hpp"

namespace davit::controllers::exposure {

struct Report {
  std::optional<api::CertificateStatus> certificate;
  std::optional<api::DnsStatus> dns;
  std::vector<Condition> conditions;

  // What the endpoint's status says already.
  static Report from_status(const api::EndpointStatus& status);
  // `served` is why the certificate is not the wanted one, or cannot be reached.
  static Report of(const Context& context, const Result<>& served, const Result<std::string>& published,
                   const DnsOutcome& dns);

  bool operator==(const Report&) const = default;
};

// Records an Event if the certificate has been renewed, or its health has changed for the worse.
void record_certificate_events(const Context& context, const Report& report);

}  // namespace davit::controllers::exposure
