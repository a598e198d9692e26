#include "controllers/exposure/report.hpp"

#include "http/identity.hpp"
#include "kube/events.hpp"

namespace davit::controllers::exposure {
namespace {

constexpr Duration expiring_within = 24h * 60;
const std::string served_condition = "CertificateReady";
const std::string published_condition = "CertificatePublished";
const std::string dns_condition = "DnsReady";

Json describe_certificate(const Visit& visit) {
  const api::Site& site = visit.names.sites.front();
  const http::CertificateFacts facts = http::inspect_certificate(site.certificate).value_or(http::CertificateFacts());
  const std::string_view health = facts.expires - expiring_within > visit.now ? "Valid" : "Expiring";
  Json status{{"certificateDomainNames", site.domains},
              {"certificateHealth", facts.expires > visit.now ? health : "Expired"},
              {"lastCertExpiryTime", format_time(facts.expires)}};
  status[site.origin.starts_with("arn:") ? "certificateARN" : "certificateName"] =
      site.origin.empty() ? visit.key().name + "-certificate" : site.origin;
  set_unless_empty(status, "issuerName", shorten(facts.issuer, 200));
  if (const Json& published = at(visit.names.memo, "published"); !published.is_null()) {
    status["tlsCertificateOutputS3Bucket"] = text_at(published, "bucket");
    status["tlsCertificateS3Keys"] = Json::array({text_at(published, "key")});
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

Condition judge_certificate(const Json& status) {
  const std::string& health = text_at(status, "certificateHealth");
  const bool is_expired = health == "Expired";
  return {served_condition, !is_expired, health,
          fmt::format("the certificate for {} {} {}", join(strings_at(status, "certificateDomainNames"), ", "),
                      is_expired ? "expired at" : "lasts until", text_at(status, "lastCertExpiryTime"))};
}

}  // namespace

Report Report::as_stated(const Json& object) {
  Report report{at(object, "status.tlsCertificate"), at(object, "status.dnsStatus")};
  for (const std::string& type : {served_condition, published_condition, dns_condition}) {
    if (const Json& stated = condition_of(object, type); !stated.is_null()) {
      report.conditions.push_back(
          {type, condition_holds(object, type), text_at(stated, "reason"), text_at(stated, "message")});
    }
  }
  return report;
}

Report Report::of(const Visit& visit, const Result<>& served, const Result<std::string>& published,
                  const DnsOutcome& dns) {
  Report report;
  report.dns = describe_records(visit, dns);
  const bool has_certificate = visit.wanted.wants_certificate && !visit.names.sites.empty();
  if (has_certificate) report.certificate = describe_certificate(visit);
  if (has_certificate || !served) {
    report.conditions.push_back(served ? judge_certificate(report.certificate)
                                       : failure(served_condition, served.error()));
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

void announce_changes(const Visit& visit, const Report& report) {
  if (report.certificate.is_null()) return;
  const Json& before = at(visit.object, "status.tlsCertificate");
  const auto differs = [&](std::string_view field) { return at(before, field) != at(report.certificate, field); };
  const std::string& health = text_at(report.certificate, "certificateHealth");
  const std::string message = judge_certificate(report.certificate).message;
  if (differs("lastCertExpiryTime") && !differs("certificateDomainNames")) {
    kube::record_event(visit.client, visit.object, kube::Severity::normal, "CertificateRenewed", message);
  }
  if (differs("certificateHealth") && health != "Valid") {
    kube::record_event(visit.client, visit.object, kube::Severity::warning, "Certificate" + health, message);
  }
}

}  // namespace davit::controllers::exposure
