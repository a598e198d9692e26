#include "api/exposure.hpp"

namespace davit::api {

Exposure read_exposure(const Json& object) {
  const Json& tls = at(object, "spec.tlsConfig");
  const std::string& secret = annotation_of(object, tls_secret_annotation);
  return {.wants_certificate = tls.is_object() || !secret.empty(),
          .secret = secret,
          .acm_arn = text_at(tls, "customCertificateConfig.acmArn"),
          .domain = lowercase(
              text_at_or(tls, "customCertificateConfig.domainName", annotation_of(object, tls_domain_annotation))),
          .publish_uri = text_at(tls, "tlsCertificateOutputS3Uri"),
          .zone = text_at(object, "spec.dnsConfig.hostedZoneId"),
          .abandons_records = annotation_of(object, abandon_dns_annotation) == "true"};
}

CertificateStatus CertificateStatus::read(const Json& status) {
  return {.domain_names = strings_at(status, "certificateDomainNames"),
          .health = text_at(status, "certificateHealth"),
          .expiry_time = text_at(status, "lastCertExpiryTime"),
          .arn = text_at(status, "certificateARN"),
          .name = text_at(status, "certificateName"),
          .issuer_name = text_at(status, "issuerName"),
          .s3_bucket = text_at(status, "tlsCertificateOutputS3Bucket"),
          .s3_keys = strings_at(status, "tlsCertificateS3Keys")};
}

Json CertificateStatus::json() const {
  Json status = Json::object();
  set_unless_empty(status, "certificateDomainNames", domain_names);
  set_unless_empty(status, "certificateHealth", health);
  set_unless_empty(status, "lastCertExpiryTime", expiry_time);
  set_unless_empty(status, "certificateARN", arn);
  set_unless_empty(status, "certificateName", name);
  set_unless_empty(status, "issuerName", issuer_name);
  set_unless_empty(status, "tlsCertificateOutputS3Bucket", s3_bucket);
  set_unless_empty(status, "tlsCertificateS3Keys", s3_keys);
  return status;
}

DnsStatus DnsStatus::read(const Json& status) {
  return {.managed_by_operator = flag_at(status, "managedByOperator"),
          .health = text_at(status, "dnsHealth"),
          .message = text_at(status, "message"),
          .last_transition_time = text_at(status, "lastTransitionTime"),
          .hosted_zone_id = text_at(status, "hostedZoneId"),
          .record_name = text_at(status, "recordName"),
          .previous_hosted_zone_id = text_at(status, "previousHostedZoneId"),
          .previous_record_name = text_at(status, "previousRecordName")};
}

Json DnsStatus::json() const {
  Json status = Json::object();
  status["managedByOperator"] = managed_by_operator;
  set_unless_empty(status, "dnsHealth", health);
  set_unless_empty(status, "message", message);
  set_unless_empty(status, "lastTransitionTime", last_transition_time);
  set_unless_empty(status, "hostedZoneId", hosted_zone_id);
  set_unless_empty(status, "recordName", record_name);
  set_unless_empty(status, "previousHostedZoneId", previous_hosted_zone_id);
  set_unless_empty(status, "previousRecordName", previous_record_name);
  return status;
}

}  // namespace davit::api
