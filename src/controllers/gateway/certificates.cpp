#include "controllers/gateway/certificates.hpp"

#include "base/encoding.hpp"
#include "controllers/children.hpp"
#include "gateway_api/translation/translation.hpp"
#include "http/tls.hpp"

namespace davit::controllers::gateway {
namespace {

Result<http::Identity> identity_in(const Result<Json>& secret) {
  if (failed_with(secret, Code::not_found)) return fail(Code::not_found, "it does not exist");
  if (!secret) return fail(secret.error());
  http::Identity identity{secret_entry(*secret, "tls.crt"), secret_entry(*secret, "tls.key")};
  if (http::make_server_context(identity)) return identity;
  return fail(Code::invalid,
              "tls.crt and tls.key must hold a certificate and its own key, in PEM and without a password");
}

Json render_copy(const ObjectKey& source, const http::Identity& identity) {
  return {{"metadata",
           {{"labels", {{gateway_api::certificate_copy_label, "true"}}},
            {"annotations", {{gateway_api::certificate_source_annotation, source.text()}}}}},
          {"data", {{"tls.crt", to_base64(identity.certificate)}, {"tls.key", to_base64(identity.key)}}}};
}

}  // namespace

Result<> CertificateCopier::converge(gateway_api::Objects& objects, const api::ObjectMeta& owner) {
  const std::set<ObjectKey> wanted = gateway_api::wanted_certificates(objects);
  std::erase_if(readings_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  Result<> outcome;
  for (const ObjectKey& source : wanted) {
    if (Result<> refreshed = refresh(source, owner); !refreshed) outcome = std::move(refreshed);
  }
  for (const auto& [source, reading] : readings_) objects.certificates[source] = reading.identity;
  for (const auto& copy : watches_.certificate_copies().all()) {
    if (wanted.contains(copy->source) && objects.certificates[copy->source]) continue;
    TRY(kube::ignore_missing(client_.remove(kube::secrets, copy->metadata.key, {.uid = copy->metadata.uid})));
  }
  return outcome;
}

Result<> CertificateCopier::refresh(const ObjectKey& source, const api::ObjectMeta& owner) {
  const auto earlier = readings_.find(source);
  if (earlier != readings_.end() && Clock::now() < earlier->second.at + certificate_interval) return {};
  const TimePoint now = Clock::now();
  const Result<Json> secret = client_.get(kube::secrets, source);
  const ObjectKey key{owner.key.ns, gateway_api::own_name_for("listener", source)};
  const auto copy = watches_.certificate_copies().get(key);
  if (copy && !secret && secret.error().code != Code::not_found) return fail(secret.error());
  const Result<http::Identity> identity = identity_in(secret);
  if (identity && !(copy && copy->identity == *identity)) {
    TRY(client_.apply(kube::secrets, child_of(owner, kube::secrets, key, render_copy(source, *identity)),
                      field_manager));
  }
  readings_[source] = {identity, now};
  return {};
}

}  // namespace davit::controllers::gateway
