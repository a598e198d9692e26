#include "agent/peer_client.hpp"

#include "api/cache_messages.hpp"

namespace davit::agent {
namespace {

// Each keeps its connections open.
constexpr size_t max_known_peers = 32;

}  // namespace

Result<http::Response> PeerClient::send(const std::string& node, http::Request request) const {
  request.headers.emplace_back("Authorization", TRY(read_authorization(token_file_)));
  const std::shared_ptr<const Peer> peer = TRY(find(node));
  request.url.insert(0, peer->url);
  Result<http::Response> response = peer->client.send(request);
  if (response && response->ok()) return response;
  // It may have started again, with another address and certificate.
  const std::scoped_lock lock(mutex_);
  known_.erase(node);
  if (!response) return response;
  return fail(Code::unavailable, "it answered {}", response->status);
}

Result<std::shared_ptr<const PeerClient::Peer>> PeerClient::find(const std::string& node) const {
  std::unique_lock lock(mutex_);
  if (const auto found = known_.find(node); found != known_.end()) return found->second;
  lock.unlock();
  const api::NodeReport report = api::NodeReport::read(TRY(client_.get(kube::local_model_nodes, {.name = node})));
  if (!report.url.starts_with("https://") || report.certificate.empty()) {
    return fail(Code::not_found, "it has not said where it is");
  }
  lock.lock();
  if (known_.size() >= max_known_peers) known_.erase(known_.begin());
  const http::ClientOptions options{.authority = report.certificate, .use_proxy = false};
  return known_.emplace(node, new Peer{report.url, http::Client(options)}).first->second;
}

Result<std::string> read_authorization(const fs::path& token_file) {
  const std::string token(trim(TRY(read_file(token_file))));
  if (token.empty()) return fail(Code::invalid, "{} is empty", token_file.native());
  return "Bearer " + token;
}

}  // namespace davit::agent
