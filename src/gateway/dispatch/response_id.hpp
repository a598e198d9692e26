// An engine keeps a stored response in its own memory, and gives it to whoever has the id. So the id that a caller gets
// is the engine's with a suffix, which names the replica and is signed for the caller's team. Any gateway can then find
// it, with no state to share.
#pragma once

#include "gateway/upstream/route_table.hpp"

namespace davit::gateway {

inline constexpr std::string_view responses_path = "/v1/responses";

// `team_secret` is empty for a caller without a key.
std::string response_id_suffix(std::string_view engine_id, const Replica& replica, std::string_view team_secret);

struct StoredResponse {
  std::string engine_id;
  const Backend* backend = nullptr;
  std::uint64_t replica_id = 0;
};

// Looks among the replicas of `backends`. Another team's response looks as if it did not exist.
HttpResult<StoredResponse> find_response(std::string_view id, std::span<const Backend> backends,
                                         std::string_view team_secret);

}  // namespace davit::gateway
