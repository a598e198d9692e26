#include "agent/peer_routes.hpp"

#include "agent/model_copy.hpp"
#include "agent/peer_client.hpp"
#include "base/digest.hpp"
#include "weights/download.hpp"

namespace davit::agent {
namespace {

constexpr Duration longest_wait = 500ms;
constexpr std::uint64_t step_bytes = 64 << 10;

void send_bytes(const weights::BlobStore& blobs, const std::string& id, const http::ServerRequest& request,
                http::Responder& responder) {
  const auto offset = parse_number<std::uint64_t>(request.parameter("offset"));
  const auto length = parse_number<std::uint64_t>(request.parameter("length"));
  if (!offset || !length || *length > weights::piece_size || *offset > std::uint64_t{INT64_MAX}) {
    return responder.send(400, "text/plain", "give an offset, and a length of at most one piece\n");
  }
  const TimePoint deadline = Clock::now() + (request.parameter("wait").empty() ? 0s : longest_wait);
  weights::BlobStore::Available available = blobs.find(id, {*offset, *length});
  while (available.length == 0 && Clock::now() < deadline && !responder.caller_leaves_within(20ms)) {
    available = blobs.find(id, {*offset, *length});
  }
  responder.begin("application/octet-stream");
  std::string step;
  for (std::uint64_t sent = 0; sent < available.length; sent += step.size()) {
    step.resize(std::min(step_bytes, available.length - sent));
    if (!read_at(available.file.get(), *offset + sent, step) || !responder.write(step)) return;
  }
}

}  // namespace

void serve_peer(const Options& options, const http::ServerRequest& request, http::Responder& responder) {
  const Result<std::string> expected = read_authorization(options.token_file);
  if (!expected || sha256_hex(request.header("authorization")) != sha256_hex(*expected)) {
    return responder.send(401, "text/plain", "this port is for Davit's agents\n");
  }
  const std::vector<std::string_view> parts = split(request.path, '/');
  if (parts.size() < 3 || parts.size() > 4 || parts[1] != "copies" || !is_copy_name(parts[2]) ||
      (parts.size() == 4 && !weights::is_file_id(parts[3]))) {
    return responder.send(404, "text/plain", "there is no such route\n");
  }
  const weights::BlobStore blobs = ModelCopy::store_of(options.root, std::string(parts[2])).blobs();
  if (parts.size() == 4) return send_bytes(blobs, std::string(parts[3]), request, responder);
  responder.send(200, "text/plain", std::to_string(blobs.bytes()));
}

}  // namespace davit::agent
