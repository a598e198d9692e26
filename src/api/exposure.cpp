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

}  // namespace davit::api
