// Signed calls to one AWS service, or to a server that imitates it.
#pragma once

#include "aws/credentials.hpp"

namespace davit::aws {

class Client {
 public:
  // The environment is this process's.
  explicit Client(std::string service);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  // Any status but 2xx is an error. An empty region is that of the settings.
  Result<http::Response> send(http::Request request, const std::string& region = {}) const;

 private:
  std::string service_;
  Settings settings_;
  http::Client transport_;
  mutable CredentialChain credentials_;
};

}  // namespace davit::aws
