// What the operator leaves in Davit's namespace for the gateways: a Service for each Gateway, whose target ports say
// where they are to listen, and a copy of each listener's certificate.
#pragma once

#include "base/digest.hpp"
#include "gateway_api/objects/gateway.hpp"
#include "http/identity.hpp"

namespace davit::gateway_api {

inline constexpr std::string_view gateway_service_label = "davit.dev/gateway-service";
inline constexpr std::string_view gateway_annotation = "davit.dev/gateway";
inline constexpr std::string_view certificate_copy_label = "davit.dev/listener-certificate";
inline constexpr std::string_view certificate_source_annotation = "davit.dev/copy-of";

// Below the ports that the kernel gives to outgoing connections. The chart's NetworkPolicy repeats them.
inline constexpr std::uint16_t first_target_port = 20000;
inline constexpr std::uint16_t last_target_port = 29999;

// No choice of name and namespace gives that of another tenant's object.
inline std::string own_name_for(std::string_view prefix, const ObjectKey& key) {
  std::string name = key.name.substr(0, 32);
  std::ranges::replace(name, '.', '-');
  return fmt::format("{}-{}-{}", prefix, name, sha256_hex(key.text()).substr(0, 16));
}

inline std::string service_name_for(const Gateway& gateway) { return own_name_for("gateway", gateway.metadata.key); }

struct CertificateCopy {
  api::ObjectMeta metadata;
  ObjectKey source;
  http::Identity identity;

  static CertificateCopy read(const Json& secret) {
    const auto [ns, name] = cut(annotation_of(secret, certificate_source_annotation), '/');
    return {api::ObjectMeta::read(secret),
            {std::string(ns), std::string(name)},
            {secret_entry(secret, "tls.crt"), secret_entry(secret, "tls.key")}};
  }
};

}  // namespace davit::gateway_api
