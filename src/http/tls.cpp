#include "http/tls.hpp"

#include <openssl/ssl.h>

#include <array>

#include "http/openssl.hpp"

namespace davit::http {

Result<TlsContext> make_client_context(const std::string& authority, bool verifies) {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  if (!verifies) return context;
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.get()), X509_V_FLAG_PARTIAL_CHAIN);
  bool trusts_any = authority.empty() && SSL_CTX_set_default_verify_paths(context.get()) == 1;
  for (const auto pem = openssl::reader_of(authority); const auto certificate = openssl::next_certificate(pem.get());) {
    trusts_any = X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), certificate.get()) == 1 || trusts_any;
  }
  ERR_clear_error();
  if (!trusts_any) return fail(Code::invalid, "it holds no certificate in PEM");
  return context;
}

void prefer_http2(const TlsContext& context) {
  // Each name follows its length.
  static constexpr std::array<unsigned char, 12> protocols{2, 'h', '2', 8, 'h', 't', 't', 'p', '/', '1', '.', '1'};
  const auto choose = [](SSL* /*session*/, const unsigned char** chosen, unsigned char* size,
                         const unsigned char* offered, unsigned offered_size, void* /*argument*/) {
    const int outcome = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, protocols.data(),
                                              protocols.size(), offered, offered_size);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
  };
  SSL_CTX_set_alpn_protos(context.get(), protocols.data(), 1 + protocols.front());
  SSL_CTX_set_alpn_select_cb(context.get(), choose, nullptr);
}

TlsContext make_bare_context() {
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) throw std::bad_alloc();
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  return context;
}

Result<TlsContext> make_server_context(const Identity& identity) {
  TlsContext context = make_bare_context();
  const auto chain = openssl::reader_of(identity.certificate);
  const auto certificate = openssl::next_certificate(chain.get());
  const auto key = openssl::read_key(identity.key);
  if (!certificate || !key || SSL_CTX_use_certificate(context.get(), certificate.get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), key.get()) != 1 || SSL_CTX_check_private_key(context.get()) != 1) {
    return openssl::failure("use the certificate");
  }
  while (const auto issuer = openssl::next_certificate(chain.get())) {
    SSL_CTX_add1_chain_cert(context.get(), issuer.get());
  }
  ERR_clear_error();
  return context;
}

}  // namespace davit::http
