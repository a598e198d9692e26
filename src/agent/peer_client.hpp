// Calls to other agents. Each shows the certificate that it has put on its LocalModelNode, and only then is told the
// token that agents share.
#pragma once

#include <mutex>

#include "agent/options.hpp"
#include "kube/client.hpp"

namespace davit::agent {

// Safe to share between threads.
class PeerClient {
 public:
  PeerClient(const kube::Client& client, fs::path token_file) : client_(client), token_file_(std::move(token_file)) {}

  // The request's URL holds only the path and query. Any status but 2xx is an error.
  Result<http::Response> send(const std::string& node, http::Request request) const;

 private:
  struct Peer {
    std::string url;
    http::Client client;
  };

  Result<std::shared_ptr<const Peer>> find(const std::string& node) const;

  const kube::Client& client_;
  fs::path token_file_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const Peer>> known_;
};

// The value of the Authorization header. The file is read each time, so that a new token needs no restart.
Result<std::string> read_authorization(const fs::path& token_file);

}  // namespace davit::agent
