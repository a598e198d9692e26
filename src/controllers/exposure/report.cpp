#include "controllers/exposure/report.hpp"

#include "controllers/exposure/certificates.hpp"
#include "http/identity.hpp"
#include "kube/events.hpp"

namespace davit::controllers::exposure {
namespace {

constexpr Duration expiring_within = 24h * 60;
const std::string served_condition = "CertificateReady";
const std::string published_condition = "CertificatePublished";
const std::string dns_condition = "DnsReady";

api::CertificateStatus describe_certificate(const Context& context) {
  const api::ServedCertificate& served = context.names.certificates.front();
  const http::CertificateInfo facts = http::inspect_certificate(served.certificate).value_or(http::CertificateInfo());
  const std::string_view health = facts.expires - expiring_within > context.now ? "Valid" : "Expiring";
  api::CertificateStatus status{.domain_names = served.domains,
                                .health = std::string(facts.expires > context.now ? health : "Expired"),
                                .expiry_time = format_time(facts.expires),
                                .issuer_name = shorten(facts.issuer, 200)};
  (served.origin.starts_with("arn:") ? status.arn : status.name) =
      served.origin.empty() ? trust_bundle_name(context.key()) : served.origin;
  if (const std::optional<api::PublishedCertificate>& published = context.names.published) {
    status.s3_bucket = published->bucket;
    status.s3_keys = {published->key};
  }
  return status;
}

Condition failure(const std::string& type, const Error& error) {
  switch (error.code) {
    case Code::denied: return {type, false, "Refused", error.text()};
    case Code::not_found: return {type, false, "NotFound", error.text()};
    case Code::already_exists: return {type, false, "NameTaken", error.text()};
    default: return {type, false, error.retryable() ? "Unreachable" : "Unusable", error.text()};
  }
}

Condition certificate_condition(const api::CertificateStatus& status) {
  const bool is_expired = status.health == "Expired";
  return {served_condition, !is_expired, status.health,
          fmt::format("the certificate for {} {} {}", join(status.domain_names, ", "),
                      is_expired ? "expired at" : "lasts until", status.expiry_time)};
}

}  // namespace

Report Report::from_status(const api::EndpointStatus& status) {
  Report report{status.tls_certificate, status.dns_status};
  for (const std::string& type : {served_condition, published_condition, dns_condition}) {
    if (status.conditions.has(type)) report.conditions.push_back(status.conditions.get(type).condition());
  }
  return report;
}

Report Report::of(const Context& context, const Result<>& served, const Result<std::string>& published,
                  const DnsOutcome& dns) {
  Report report;
  report.dns = describe_records(context, dns);
  const bool has_certificate = context.wanted.wants_certificate && !context.names.certificates.empty();
  if (has_certificate) report.certificate = describe_certificate(context);
  if (!served) {
    report.conditions.push_back(failure(served_condition, served.error()));
  } else if (report.certificate) {
    report.conditions.push_back(certificate_condition(*report.certificate));
  }
  if (!published || (has_certificate && !published->empty())) {
    report.conditions.push_back(published ? Condition{published_condition, true, "Published", "it is in " + *published}
                                          : failure(published_condition, published.error()));
  }
  if (!dns.health.empty()) {
    report.conditions.push_back({dns_condition, dns.health == "Active", dns.health, dns.message});
  }
  return report;
}

void record_certificate_events(const Context& context, const Report& report) {
  if (!report.certificate) return;
  const api::CertificateStatus before = context.config.status.tls_certificate.value_or(api::CertificateStatus());
  const api::CertificateStatus& after = *report.certificate;
  const std::string message = certificate_condition(after).message;
  if (after.expiry_time != before.expiry_time && after.domain_names == before.domain_names) {
    kube::record_event(context.client, context.config.metadata, kube::Severity::normal, "CertificateRenewed", message);
  }
  if (after.health != before.health && after.health != "Valid") {
    kube::record_event(context.client, context.config.metadata, kube::Severity::warning, "Certificate" + after.health,
                       message);
  }
}

}  // namespace davit::controllers::exposure
