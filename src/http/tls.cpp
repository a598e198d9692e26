#include "http/tls.hpp"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/encoding.hpp"

namespace davit::http {
namespace {

template <auto Free, class T>
auto own(T* pointer) {
  return std::unique_ptr<T, decltype([](T* owned) { Free(owned); })>(pointer);
}

Failure tls_failure(std::string_view action) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return fail(Code::invalid, "cannot {}: {}", action, reason == nullptr ? "unknown TLS error" : reason);
}

auto reader_of(const std::string& pem) {
  return own<BIO_free>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

auto read_certificate(const std::string& pem) {
  return own<X509_free>(PEM_read_bio_X509(reader_of(pem).get(), nullptr, nullptr, nullptr));
}

auto read_key(const std::string& pem) {
  // Without a password of its own, OpenSSL would ask the terminal for one.
  std::string no_password;
  return own<EVP_PKEY_free>(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, nullptr, no_password.data()));
}

template <class Write>
std::string to_pem(Write write) {
  const auto output = own<BIO_free>(BIO_new(BIO_s_mem()));
  write(output.get());
  char* data = nullptr;
  const long size = BIO_get_mem_data(output.get(), &data);
  return {data, static_cast<size_t>(size)};
}

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return ::inet_pton(AF_INET, host.c_str(), &parsed) == 1 || ::inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

bool add_extension(X509* certificate, int id, const std::string& value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, certificate, certificate, nullptr, nullptr, 0);
  const auto extension = own<X509_EXTENSION_free>(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
  return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
}

}  // namespace

Result<Identity> make_self_signed(const Strings& hosts, Duration lifetime) {
  constexpr Duration clock_skew = 1h;
  const auto key = own<EVP_PKEY_free>(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const auto owner = own<X509_free>(X509_new());
  X509* certificate = owner.get();
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), std::stoull(to_hex(random_bytes(7)), nullptr, 16));
  X509_gmtime_adj(X509_getm_notBefore(certificate), -clock_skew / 1s);
  X509_gmtime_adj(X509_getm_notAfter(certificate), lifetime / 1s);
  X509_NAME* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>("davit"), -1, -1, 0);
  X509_set_issuer_name(certificate, name);

  Strings names;
  for (const std::string& host : hosts) names.push_back((is_ip_address(host) ? "IP:" : "DNS:") + host);
  if (!key || X509_set_pubkey(certificate, key.get()) != 1 ||
      !add_extension(certificate, NID_subject_alt_name, join(names, ",")) ||
      !add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE") ||
      !add_extension(certificate, NID_key_usage, "critical,digitalSignature,keyCertSign") ||
      !add_extension(certificate, NID_subject_key_identifier, "hash") ||
      X509_sign(certificate, key.get(), EVP_sha256()) == 0) {
    return tls_failure("make a certificate");
  }
  return Identity{
      .certificate = to_pem([&](BIO* out) { PEM_write_bio_X509(out, certificate); }),
      .key = to_pem([&](BIO* out) { PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr); }),
  };
}

bool certifies(const Identity& identity, const std::string& host, WallTime time) {
  const auto certificate = read_certificate(identity.certificate);
  std::time_t when = WallClock::to_time_t(time);
  if (!certificate || X509_cmp_time(X509_get0_notAfter(certificate.get()), &when) <= 0) return false;
  return (is_ip_address(host) ? X509_check_ip_asc(certificate.get(), host.c_str(), 0)
                              : X509_check_host(certificate.get(), host.data(), host.size(), 0, nullptr)) == 1;
}

Result<TlsContext> make_server_context(const Identity& identity) {
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const auto chain = reader_of(identity.certificate);
  const auto next_in_chain = [&] { return own<X509_free>(PEM_read_bio_X509(chain.get(), nullptr, nullptr, nullptr)); };
  const auto certificate = next_in_chain();
  const auto key = read_key(identity.key);
  if (!context || !certificate || !key || SSL_CTX_use_certificate(context.get(), certificate.get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), key.get()) != 1 || SSL_CTX_check_private_key(context.get()) != 1) {
    return tls_failure("use the certificate");
  }
  while (const auto issuer = next_in_chain()) SSL_CTX_add1_chain_cert(context.get(), issuer.get());
  ERR_clear_error();
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  return context;
}

Result<std::string> sign_with(const std::string& key, std::string_view bytes) {
  const auto parsed = read_key(key);
  if (!parsed) return tls_failure("read the private key");
  const auto context = own<EVP_MD_CTX_free>(EVP_MD_CTX_new());
  size_t size = EVP_PKEY_get_size(parsed.get());
  std::string signature(size, '\0');
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, parsed.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()) != 1) {
    return tls_failure("sign");
  }
  signature.resize(size);
  return signature;
}

}  // namespace davit::http
