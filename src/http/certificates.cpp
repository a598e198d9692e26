#include "http/certificates.hpp"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/digest.hpp"
#include "base/log.hpp"
#include "http/host_names.hpp"

namespace davit::http {
namespace {

constexpr Duration check_interval = 1s;

}  // namespace

Result<std::unique_ptr<Certificates>> Certificates::load(std::vector<IdentityFiles> files) {
  auto certificates = std::make_unique<Certificates>(std::move(files));
  certificates->named_.set({});
  certificates->contexts_.set({});
  if (!certificates->is_required()) return certificates;
  TRY(certificates->reload());
  certificates->watcher_ = std::jthread([self = certificates.get()](const std::stop_token& stop) {
    while (sleep_for(check_interval, stop)) {
      if (const Result<> reloaded = self->reload(); !reloaded) {
        log::warning("keeping the earlier certificates: {}", reloaded.error().text());
      }
    }
  });
  return certificates;
}

DownstreamTls Certificates::for_connection() const {
  return {is_required() ? contexts_.get()->front() : named_.get()->first, is_required()};
}

void Certificates::set_named(const std::map<std::string, Identity>& identities) {
  const auto earlier = named_.get();
  Named named;
  for (const auto& [name, identity] : identities) {
    const auto known = earlier->certificate_and_context.find(name);
    const bool is_same = known != earlier->certificate_and_context.end() && known->second.first == identity.certificate;
    const Result<TlsContext> context = is_same ? known->second.second : make_server_context(identity);
    if (!context) {
      log::warning("{} is not served: {}", name, context.error().text());
      continue;
    }
    if (!is_same) prepare(*context);
    named.certificate_and_context[name] = {identity.certificate, *context};
  }
  if (!identities.empty() && !is_required()) {
    named.first = earlier->first;
    if (!named.first) prepare(named.first = make_bare_context());
  }
  named_.set(std::move(named));
}

void Certificates::prepare(const TlsContext& context) {
  prefer_http2(context);
  SSL_CTX_set_tlsext_servername_callback(context.get(), choose);
  SSL_CTX_set_tlsext_servername_arg(context.get(), this);
}

// A certificate and its key are seldom replaced at the same instant, so nothing changes until all of them fit.
Result<> Certificates::reload() {
  Digest digest(Digest::Algorithm::sha256);
  for (const IdentityFiles& pair : files_) {
    digest.add(read_file(pair.certificate).value_or("") + read_file(pair.key).value_or(""));
  }
  if (const std::string now = digest.finish(); std::exchange(fingerprint_, now) == now) return {};

  std::vector<TlsContext> contexts;
  for (const IdentityFiles& pair : files_) {
    std::string certificate = TRY(read_file(pair.certificate));
    std::string key = TRY(read_file(pair.key));
    const Result<TlsContext> context = make_server_context({std::move(certificate), std::move(key)});
    if (!context) {
      return fail(context.error())
          .within(pair.certificate.native())
          .next_step("give a PEM chain, and its own key without a password");
    }
    prepare(*context);
    contexts.push_back(*context);
  }
  if (!contexts_.get()->empty()) log::info("serving new certificates");
  contexts_.set(std::move(contexts));
  return {};
}

int Certificates::choose(ssl_st* session, int* /*alert*/, void* self) {
  const char* name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
  const auto& certificates = *static_cast<const Certificates*>(self);
  const int without_match = certificates.is_required() ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
  const auto named = certificates.named_.get();
  if (const auto* found = find_covering(named->certificate_and_context, lowercase(name == nullptr ? "" : name))) {
    SSL_set_SSL_CTX(session, found->second.get());
    return SSL_TLSEXT_ERR_OK;
  }
  if (name == nullptr) return without_match;
  const auto contexts = certificates.contexts_.get();
  // A certificate for the very name is preferred to a wildcard.
  for (const unsigned flags : {X509_CHECK_FLAG_NO_WILDCARDS, 0}) {
    for (const TlsContext& context : *contexts) {
      if (X509_check_host(SSL_CTX_get0_certificate(context.get()), name, 0, flags, nullptr) != 1) continue;
      SSL_set_SSL_CTX(session, context.get());
      return SSL_TLSEXT_ERR_OK;
    }
  }
  return without_match;
}

}  // namespace davit::http
