// Who may read a process's metrics, which name every tenant's models and teams.
#pragma once

#include "http/server.hpp"

namespace davit::http {

struct MetricsAccess {
  // It is read for each request, so a Secret that is mounted there can change. Empty if there is none.
  std::string token_file;
  bool is_open = false;

  // Those on this machine may, and those that send the file's token.
  [[nodiscard]] bool admits(const ServerRequest& request) const;
  static void refuse(Responder& responder);
};

// Compares in a time that tells nothing of the secret. An empty one matches nothing.
bool matches_secret(std::string_view given, std::string_view secret);
std::string_view bearer_token(const ServerRequest& request);

}  // namespace davit::http
