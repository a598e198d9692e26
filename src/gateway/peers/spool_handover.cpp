#include "gateway/peers/spool_handover.hpp"

#include <algorithm>

#include "api/traffic.hpp"
#include "base/log.hpp"
#include "base/pattern.hpp"
#include "base/uuid7.hpp"

namespace davit::gateway::capture {
namespace {

// Within the admin port's limit on a body.
constexpr size_t piece_bytes = size_t{192} << 10;
// Without any batch being taken.
constexpr Duration longest_wait = 2min;

Result<> send_batch(const http::Client& transport, const api::GatewayAddress& peer, const Destination& destination,
                    const Spool::BatchFile& file) {
  const std::string lines = path_exists(file.path) ? TRY(read_batch(file.path)) : "";
  const std::string url = fmt::format("{}/spool?destination={}&tier={}&id={}&bytes={}", peer.admin_url,
                                      percent_encode(to_text(write_destination(destination))),
                                      folder_of(file.batch.tier), file.batch.id, lines.size());
  for (size_t offset = 0; offset < lines.size(); offset += piece_bytes) {
    const http::Response answer = TRY(transport.send({.method = "PUT",
                                                      .url = fmt::format("{}&offset={}", url, offset),
                                                      .headers = {{std::string(api::gateway_token_header), peer.token}},
                                                      .body = lines.substr(offset, piece_bytes),
                                                      .timeout = 5s}));
    if (!answer.ok()) {
      return fail(Code::unavailable, "{} answered {}: {}", peer.admin_url, answer.status, trim(answer.body));
    }
  }
  return {};
}

// `progress_at` is when a batch was last taken.
Result<> send_all(Spool& spool, const api::GatewayAddress& peer, TimePoint& progress_at) {
  const http::Client transport({.use_proxy = false});
  for (const auto& [endpoint, bytes] : spool.bytes()) {
    const std::optional<Destination> destination = spool.destination_of(endpoint);
    while (const std::optional<Spool::BatchFile> file = destination ? spool.next(endpoint) : std::nullopt) {
      TRY(send_batch(transport, peer, *destination, *file));
      spool.remove_next(endpoint);
      progress_at = Clock::now();
    }
  }
  return {};
}

// In a rollout the newest is the last to stop.
std::vector<api::GatewayAddress> peers_newest_first(const kube::Client& client, const std::string& ns,
                                                    const std::string& own_token) {
  std::vector<Json> registrations =
      client.list(kube::secrets, {ns, std::string(api::gateway_label)}).value_or(std::vector<Json>());
  std::ranges::sort(registrations, [](const Json& a, const Json& b) { return is_older(b, a); });
  std::vector<api::GatewayAddress> peers;
  std::ranges::transform(registrations, std::back_inserter(peers), api::read_gateway_address);
  std::erase_if(peers, [&](const api::GatewayAddress& peer) { return peer.token == own_token; });
  return peers;
}

Result<> take_piece(Recorder& recorder, const http::ServerRequest& request) {
  const auto number = [&](std::string_view name) { return parse_number<std::uint64_t>(request.parameter(name)); };
  const auto* tier = std::ranges::find(api::tiers, request.parameter("tier"), folder_of);
  const std::string id(request.parameter("id"));
  const Destination destination = read_destination(TRY(parse_json(request.parameter("destination"))));
  if (tier == api::tiers.end() || !matches_pattern(id, "^[-0-9a-f]{36}$") || !time_of_uuid7(id) || !number("bytes") ||
      !number("offset")) {
    return fail(Code::invalid, "this is not a piece of a batch");
  }
  return recorder.adopt(destination, {*tier, id, *number("bytes")}, *number("offset"), request.body);
}

}  // namespace

void hand_over_spool(const kube::Client& client, const std::string& ns, const std::string& own_token,
                     Recorder& recorder, const std::function<bool()>& is_interrupted) {
  Spool& spool = recorder.stop();
  const auto is_empty = [&] {
    return std::ranges::all_of(spool.bytes(), [](const auto& entry) { return entry.second == 0; });
  };
  if (is_empty()) return;
  log::info("passing the records that wait for a bucket to another gateway");
  Result<> outcome = fail(Code::not_found, "there is no other");
  for (TimePoint progress_at = Clock::now(); Clock::now() < progress_at + longest_wait && !is_interrupted();) {
    for (const api::GatewayAddress& peer : peers_newest_first(client, ns, own_token)) {
      outcome = send_all(spool, peer, progress_at);
      if (outcome) return;
    }
    sleep_for(500ms, {});
  }
  log::warning("no gateway took them: {}", outcome.error().text());
}

void receive_batch(Recorder& recorder, const http::ServerRequest& request, http::Responder& responder) {
  const Result<> taken = take_piece(recorder, request);
  if (taken) return responder.send(200, "text/plain", "ok\n");
  responder.send(taken.error().retryable() ? 507 : 400, "text/plain", taken.error().text() + '\n');
}

}  // namespace davit::gateway::capture
