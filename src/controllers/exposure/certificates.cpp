#include "controllers/exposure/certificates.hpp"

#include <algorithm>

#include "aws/acm.hpp"
#include "base/encoding.hpp"
#include "base/pattern.hpp"
#include "http/tls.hpp"

namespace davit::controllers::exposure {
namespace {

constexpr Duration lifetime = 24h * 365;
// Well before a certificate counts as expiring.
constexpr Duration renewal_margin = 24h * 90;
constexpr Duration authority_lifetime = 10 * lifetime;
constexpr size_t max_domains = 100;

Strings own_domains(const Context& context) {
  const ObjectKey& key = context.key();
  Strings domains{fmt::format("{}.{}.localhost", api::dns_label_for(key.name), key.ns)};
  if (context.options.gateway_service.empty()) return domains;
  const std::string service = fmt::format("{}.{}.svc", alias_name(key), key.ns);
  domains.insert(domains.begin(), {service, service + ".cluster.local"});
  return domains;
}

Result<api::ServedCertificate> from_secret(const Context& context) {
  const std::string& name = context.wanted.secret;
  if (!matches_pattern(name, "^[a-z0-9][-.a-z0-9]*$")) return fail(Code::invalid, "it is not the name of a Secret");
  const Json secret = TRY(context.client.get(kube::secrets, {context.key().ns, name}));
  const auto entry = [&](std::string_view field) { return decode_text(secret_entry(secret, field)); };
  const http::Identity identity{http::certificates_in(entry("tls.crt")), entry("tls.key")};
  if (const auto usable = http::make_server_context(identity); !usable) {
    return fail(usable.error()).next_step("give it tls.crt, a PEM chain, and tls.key, its key without a password");
  }
  return api::ServedCertificate{.certificate = identity.certificate, .key = identity.key, .origin = name};
}

Result<api::ServedCertificate> from_acm(const Context& context, bool needs_key) {
  const std::string& arn = context.wanted.acm_arn;
  TRY(context.check_grant("certificates", arn));
  const std::string chain = TRY(aws::get_certificate(arn, context.stop));
  if (!needs_key) return api::ServedCertificate{.certificate = chain, .origin = arn};
  for (const api::ServedCertificate& served : context.names.certificates) {
    if (served.origin == arn && served.certificate == chain && !served.key.empty()) return served;
  }
  const Result<http::Identity> exported = aws::export_certificate(arn, context.stop);
  if (failed_with(exported, Code::invalid)) {
    return fail(exported.error()).next_step("use one that allows export, or install AWS's load balancer controller");
  }
  return api::ServedCertificate{.certificate = chain, .key = TRY(exported).key, .origin = arn};
}

Result<Strings> choose_domains(const std::string& chain, const std::string& wanted) {
  Strings named = TRY(http::inspect_certificate(chain)).domains;
  if (!wanted.empty()) {
    if (matches_pattern(wanted, "^[a-z0-9][-.a-z0-9]*$") && http::certifies(chain, wanted)) return Strings{wanted};
    return fail(Code::invalid, "it does not cover {}, but {}", wanted, shorten(join(named, ", "), 300));
  }
  std::erase_if(named, [](const std::string& domain) { return domain.contains('*'); });
  if (!named.empty() && named.size() <= max_domains) return named;
  return fail(Code::invalid, "it must name 1 to {} whole domains", max_domains)
      .next_step("choose one in the annotation {}", api::tls_domain_annotation);
}

Result<api::ServedCertificate> custom_certificate(const Context& context, bool needs_key) {
  api::ServedCertificate served =
      TRY(context.wanted.secret.empty() ? from_acm(context, needs_key) : from_secret(context));
  served.domains = TRY(choose_domains(served.certificate, context.wanted.domain));
  for (const std::string& domain : served.domains) TRY(context.check_grant("domains", domain));
  return served;
}

}  // namespace

Result<api::ServedCertificate> generate_certificate(const Strings& domains, api::ServedNames& names, WallTime now) {
  for (const api::ServedCertificate& served : names.certificates) {
    const bool fits = served.origin.empty() && served.domains == domains;
    if (fits && http::certifies(served.certificate, domains.front(), now + renewal_margin)) return served;
  }
  http::Identity authority{names.authority.certificate, names.authority.key};
  const Result<http::CertificateInfo> facts = http::inspect_certificate(authority.certificate);
  if (!facts || facts->expires < now + lifetime || names.authority.domains != domains) {
    authority = TRY(http::make_authority(domains, now + authority_lifetime));
    names.authority = {authority.certificate, authority.key, domains};
  }
  const http::Identity issued = TRY(http::issue_certificate(authority, domains, now + lifetime));
  return api::ServedCertificate{domains, issued.certificate, issued.key};
}

Result<api::ServedCertificate> obtain_certificate(Context& context, bool needs_key) {
  const api::Exposure& wanted = context.wanted;
  if (wanted.secret.empty() && wanted.acm_arn.empty()) {
    return generate_certificate(own_domains(context), context.names, context.now);
  }
  Result<api::ServedCertificate> served = custom_certificate(context, needs_key);
  if (served) return served;
  return fail(served.error())
      .within(wanted.secret.empty() ? wanted.acm_arn : "the Secret " + shorten(wanted.secret, 253));
}

}  // namespace davit::controllers::exposure
