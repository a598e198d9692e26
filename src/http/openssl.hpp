// What the files that call OpenSSL share: ownership of its objects, its errors, and PEM.
#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>

#include <memory>

#include "base/result.hpp"

namespace davit::http::openssl {

template <auto Free>
struct Deleter {
  void operator()(auto* owned) const { Free(owned); }
};

template <auto Free, class T>
auto own(T* pointer) {
  return std::unique_ptr<T, Deleter<Free>>(pointer);
}

inline Failure failure(std::string_view action) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return fail(Code::invalid, "cannot {}: {}", action, reason == nullptr ? "unknown TLS error" : reason);
}

inline auto reader_of(const std::string& pem) {
  return own<BIO_free>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

inline auto next_certificate(BIO* reader) {
  return own<X509_free>(PEM_read_bio_X509(reader, nullptr, nullptr, nullptr));
}

// Without a password of its own, OpenSSL would ask the terminal for one.
inline auto read_key(const std::string& pem, std::string password = {}) {
  return own<EVP_PKEY_free>(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, nullptr, password.data()));
}

}  // namespace davit::http::openssl
