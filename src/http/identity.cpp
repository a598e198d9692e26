#include "http/identity.hpp"

#include <openssl/x509v3.h>

#include "base/encoding.hpp"
#include "http/address.hpp"
#include "http/openssl.hpp"

namespace davit::http {
namespace {

using openssl::failure;
using openssl::next_certificate;
using openssl::own;
using openssl::read_key;
using openssl::reader_of;

using Extensions = std::vector<std::pair<int, std::string>>;

template <class Write>
std::string to_pem(Write write) {
  const auto output = own<BIO_free>(BIO_new(BIO_s_mem()));
  write(output.get());
  char* data = nullptr;
  const long size = BIO_get_mem_data(output.get(), &data);
  return {data, static_cast<size_t>(size)};
}

std::string pem_of(const X509* certificate) {
  return to_pem([&](BIO* out) { PEM_write_bio_X509(out, certificate); });
}

std::string pem_of(const EVP_PKEY* key) {
  return to_pem([&](BIO* out) { PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr); });
}

std::string list_hosts(const Strings& hosts, std::string_view prefix = {}) {
  Strings names;
  for (const std::string& host : hosts) {
    names.push_back(fmt::format("{}{}:{}", prefix, is_ip_address(host) ? "IP" : "DNS", host));
  }
  return join(names, ",");
}

std::string_view text_of(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)), static_cast<size_t>(ASN1_STRING_length(text))};
}

// Without an `authority`, it signs itself.
Result<Identity> make_certificate(const std::string& name, Extensions extensions, WallTime until,
                                  const Identity* authority = nullptr) {
  constexpr Duration clock_skew = 1h;
  const auto key = own<EVP_PKEY_free>(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const auto made = own<X509_free>(X509_new());
  const Identity given = authority == nullptr ? Identity() : *authority;
  const auto given_issuer = next_certificate(reader_of(given.certificate).get());
  const auto given_key = read_key(given.key);
  X509* issuer = authority == nullptr ? made.get() : given_issuer.get();
  ERR_clear_error();
  if (!key || issuer == nullptr || X509_set_pubkey(made.get(), key.get()) != 1) return failure("make a certificate");

  X509_set_version(made.get(), X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(made.get()), std::stoull(to_hex(random_bytes(7)), nullptr, 16));
  X509_gmtime_adj(X509_getm_notBefore(made.get()), -clock_skew / 1s);
  ASN1_TIME_set(X509_getm_notAfter(made.get()), WallClock::to_time_t(until));
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(made.get(), X509_get_subject_name(issuer));
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  if (authority != nullptr) extensions.emplace_back(NID_authority_key_identifier, "keyid");
  for (const auto& [id, value] : extensions) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, made.get(), nullptr, nullptr, 0);
    const auto extension = own<X509_EXTENSION_free>(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    if (!extension || X509_add_ext(made.get(), extension.get(), -1) != 1) return failure("make a certificate");
  }
  if (X509_sign(made.get(), authority == nullptr ? key.get() : given_key.get(), EVP_sha256()) == 0) {
    return failure("sign a certificate");
  }
  return Identity{pem_of(made.get()) + given.certificate, pem_of(key.get())};
}

}  // namespace

Result<Identity> make_self_signed(const Strings& hosts, Duration lifetime) {
  return make_certificate("davit",
                          {{NID_subject_alt_name, list_hosts(hosts)},
                           {NID_basic_constraints, "critical,CA:TRUE"},
                           {NID_key_usage, "critical,digitalSignature,keyCertSign"}},
                          WallClock::now() + lifetime);
}

Result<Identity> make_authority(const Strings& domains, WallTime until) {
  // A constraint binds only names of its own type, so addresses are shut out apart.
  return make_certificate(
      "Davit authority " + to_hex(random_bytes(4)),
      {{NID_name_constraints,
        fmt::format("critical,{},excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::", list_hosts(domains, "permitted;"))},
       {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
       {NID_key_usage, "critical,keyCertSign"}},
      until);
}

Result<Identity> issue_certificate(const Identity& authority, const Strings& hosts, WallTime until) {
  return make_certificate("Davit endpoint",
                          {{NID_subject_alt_name, list_hosts(hosts)},
                           {NID_basic_constraints, "critical,CA:FALSE"},
                           {NID_key_usage, "critical,digitalSignature"},
                           {NID_ext_key_usage, "serverAuth"}},
                          until, &authority);
}

Result<CertificateInfo> inspect_certificate(const std::string& chain) {
  const auto certificate = next_certificate(reader_of(chain).get());
  std::tm expiry{};
  if (!certificate || ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &expiry) != 1) {
    return failure("read the certificate");
  }
  // One that never expires says the year 9999, which a WallTime cannot hold.
  CertificateInfo facts{.expires =
                            WallClock::from_time_t(std::min(::timegm(&expiry), WallClock::to_time_t(WallTime::max())))};
  const auto names = own<GENERAL_NAMES_free>(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate.get(), NID_subject_alt_name, nullptr, nullptr)));
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const void* value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type);
    if (type == GEN_DNS) facts.domains.push_back(lowercase(text_of(static_cast<const ASN1_STRING*>(value))));
  }
  const X509_NAME* issuer = X509_get_issuer_name(certificate.get());
  if (const int at = X509_NAME_get_index_by_NID(issuer, NID_commonName, -1); at >= 0) {
    facts.issuer = text_of(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(issuer, at)));
  }
  return facts;
}

bool certifies(const std::string& chain, const std::string& host, WallTime time) {
  const auto certificate = next_certificate(reader_of(chain).get());
  std::time_t when = WallClock::to_time_t(time);
  if (!certificate || X509_cmp_time(X509_get0_notAfter(certificate.get()), &when) <= 0) return false;
  return (is_ip_address(host) ? X509_check_ip_asc(certificate.get(), host.c_str(), 0)
                              : X509_check_host(certificate.get(), host.data(), host.size(), 0, nullptr)) == 1;
}

std::string certificates_in(const std::string& pem) {
  std::string chain;
  const auto reader = reader_of(pem);
  while (const auto certificate = next_certificate(reader.get())) chain += pem_of(certificate.get());
  ERR_clear_error();
  return chain;
}

Result<std::string> decrypt_key(const std::string& key, const std::string& password) {
  const auto parsed = read_key(key, password);
  if (!parsed) return failure("decrypt the private key");
  return pem_of(parsed.get());
}

Result<std::string> ed25519_public_key(std::string_view secret) {
  const auto key = own<EVP_PKEY_free>(EVP_PKEY_new_raw_private_key(
      EVP_PKEY_ED25519, nullptr, reinterpret_cast<const unsigned char*>(secret.data()), secret.size()));
  size_t size = secret.size();
  std::string bytes(size, '\0');
  if (!key || EVP_PKEY_get_raw_public_key(key.get(), reinterpret_cast<unsigned char*>(bytes.data()), &size) != 1) {
    return failure("make a key");
  }
  return bytes;
}

Result<std::string> sign_with(const std::string& key, std::string_view bytes) {
  const auto parsed = read_key(key);
  if (!parsed) return failure("read the private key");
  const auto context = own<EVP_MD_CTX_free>(EVP_MD_CTX_new());
  size_t size = EVP_PKEY_get_size(parsed.get());
  std::string signature(size, '\0');
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, parsed.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()) != 1) {
    return failure("sign");
  }
  signature.resize(size);
  return signature;
}

}  // namespace davit::http
