#include "gateway/dispatch/response_id.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/pattern.hpp"
#include "http/metrics_access.hpp"

namespace davit::gateway {
namespace {

// With the longest of vLLM's and SGLang's own, an id stays within the 64 characters that OpenAI's have.
constexpr size_t replica_digits = 10;
constexpr size_t signature_digits = 16;
constexpr size_t suffix_size = 1 + replica_digits + signature_digits;

std::string tag_of(const Replica& replica) { return fmt::format("_{:016x}", replica.id).substr(0, 1 + replica_digits); }

}  // namespace

std::string response_id_suffix(std::string_view engine_id, const Replica& replica, std::string_view team_secret) {
  const std::string tag = tag_of(replica);
  return tag + to_hex(hmac_sha256(team_secret, fmt::format("{}{}", engine_id, tag))).substr(0, signature_digits);
}

HttpResult<StoredResponse> find_response(std::string_view id, std::span<const Backend> backends,
                                         std::string_view team_secret) {
  // The engine's part goes into a path.
  if (id.size() > suffix_size && matches_pattern(id, R"(^\w[-\w=.:]{0,500}$)")) {
    const std::string_view engine_id = id.substr(0, id.size() - suffix_size);
    const std::string_view suffix = id.substr(engine_id.size());
    for (const Backend& backend : backends) {
      for (const PoolMember& member : backend.pool->members()) {
        for (const auto& replica : member.replicas) {
          if (!suffix.starts_with(tag_of(*replica))) continue;
          if (!http::matches_secret(suffix, response_id_suffix(engine_id, *replica, team_secret))) continue;
          return StoredResponse{std::string(engine_id), &backend, replica->id};
        }
      }
    }
  }
  return refuse(404, "response_not_found",
                "there is no response \"{}\"; one is kept for the team that made it, while its replica runs",
                shorten(id, 100));
}

}  // namespace davit::gateway
