// How a stream between two gateways begins. Each shows that it knows the token of the one that is called, and neither
// sends it, so whoever has come to hold a gateway's old address learns no secret and is not believed.
#pragma once

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "http/message.hpp"

namespace davit::gateway {

inline constexpr std::string_view peer_stream_path = "/peer/v1";

// The caller's challenge, and its own admin address, at which it may be called back.
inline constexpr std::string_view peer_nonce_header = "X-Davit-Nonce";
inline constexpr std::string_view peer_address_header = "X-Davit-Address";
// Both sides send these two. An id names one run of a gateway.
inline constexpr std::string_view peer_id_header = "X-Davit-Gateway";
inline constexpr std::string_view peer_proof_header = "X-Davit-Proof";

inline std::string caller_proof(std::string_view token, const http::Headers& headers) {
  const auto field = [&](std::string_view name) { return http::header_value(headers, name); };
  return to_hex(hmac_sha256(token, fmt::format("call\n{}\n{}\n{}", field(peer_nonce_header), field(peer_id_header),
                                               field(peer_address_header))));
}

inline std::string answer_proof(std::string_view token, std::string_view nonce, std::string_view id) {
  return to_hex(hmac_sha256(token, fmt::format("answer\n{}\n{}", nonce, id)));
}

}  // namespace davit::gateway
