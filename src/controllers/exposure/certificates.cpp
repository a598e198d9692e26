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
  Strings domains{fmt::format("{}.{}.localhost", key.name, key.ns)};
  if (context.options.gateway_service.empty()) return domains;
  const std::string service = fmt::format("{}.{}.svc", alias_name(key), key.ns);
  domains.insert(domains.begin(), {service, service + ".cluster.local"});
  return domains;
}

Result<api::Site> from_secret(const Context& context) {
  const std::string& name = context.wanted.secret;
  if (!matches_pattern(name, "^[a-z0-9][-.a-z0-9]*$")) return fail(Code::invalid, "it is not the name of a Secret");
  const Json secret = TRY(context.client.get(kube::secrets, {context.key().ns, name}));
  const auto entry = [&](std::string_view field) {
    return decode_text(from_base64(text_at(member(at(secret, "data"), field))).value_or(""));
  };
  const http::Identity identity{http::certificates_in(entry("tls.crt")), entry("tls.key")};
  if (const auto usable = http::make_server_context(identity); !usable) {
    return fail(usable.error()).next_step("give it tls.crt, a PEM chain, and tls.key, its key without a password");
  }
  return api::Site{.certificate = identity.certificate, .key = identity.key, .origin = name};
}

Result<api::Site> from_acm(const Context& context, bool needs_key) {
  const std::string& arn = context.wanted.acm_arn;
  TRY(context.check_grant("certificates", arn));
  const std::string chain = TRY(aws::get_certificate(arn, context.stop));
  if (!needs_key) return api::Site{.certificate = chain, .origin = arn};
  for (const api::Site& site : context.names.sites) {
    if (site.origin == arn && site.certificate == chain && !site.key.empty()) return site;
  }
  const Result<http::Identity> exported = aws::export_certificate(arn, context.stop);
  if (failed_with(exported, Code::invalid)) {
    return fail(exported.error()).next_step("use one that allows export, or install AWS's load balancer controller");
  }
  return api::Site{.certificate = chain, .key = TRY(exported).key, .origin = arn};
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

Result<api::Site> custom_site(const Context& context, bool needs_key) {
  api::Site site = TRY(context.wanted.secret.empty() ? from_acm(context, needs_key) : from_secret(context));
  site.domains = TRY(choose_domains(site.certificate, context.wanted.domain));
  for (const std::string& domain : site.domains) TRY(context.check_grant("domains", domain));
  return site;
}

}  // namespace

Result<api::Site> generate_site(const Strings& domains, api::ServedNames& names, WallTime now) {
  for (const api::Site& site : names.sites) {
    const bool fits = site.origin.empty() && site.domains == domains;
    if (fits && http::certifies(site.certificate, domains.front(), now + renewal_margin)) return site;
  }
  http::Identity authority{names.authority.certificate, names.authority.key};
  const Result<http::CertificateFacts> facts = http::inspect_certificate(authority.certificate);
  if (!facts || facts->expires < now + lifetime || names.authority.domains != domains) {
    authority = TRY(http::make_authority(domains, now + authority_lifetime));
    names.authority = {authority.certificate, authority.key, domains};
  }
  const http::Identity issued = TRY(http::issue_certificate(authority, domains, now + lifetime));
  return api::Site{domains, issued.certificate, issued.key};
}

Result<api::Site> obtain_site(Context& context, bool needs_key) {
  const api::Exposure& wanted = context.wanted;
  if (wanted.secret.empty() && wanted.acm_arn.empty()) {
    return generate_site(own_domains(context), context.names, context.now);
  }
  Result<api::Site> site = custom_site(context, needs_key);
  if (site) return site;
  return fail(site.error())
      .within(wanted.secret.empty() ? wanted.acm_arn : "the Secret " + shorten(wanted.secret, 253));
}

}  // namespace davit::controllers::exposure
