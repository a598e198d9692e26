// Signed calls to one AWS service, or to a server that imitates it.
#pragma once

#include "aws/credentials.hpp"
#include "base/process.hpp"

namespace davit::aws {

// Settings that AWS's own tools have no variable for: an authority as PEM, and three that are "true" or unset.
inline constexpr std::string_view authority_variable = "DAVIT_S3_AUTHORITY";
inline constexpr std::string_view unverified_variable = "DAVIT_S3_SKIP_VERIFY";
inline constexpr std::string_view anonymous_variable = "DAVIT_S3_ANONYMOUS";
inline constexpr std::string_view virtual_host_variable = "DAVIT_S3_VIRTUAL_HOST";

class Client {
 public:
  explicit Client(std::string service, StringMap variables = current_environment());

  [[nodiscard]] const Settings& settings() const { return settings_; }
  // Any status but 2xx is an error. An empty region is that of the settings.
  Result<http::Response> send(http::Request request, const std::string& region = {}) const;
  // Any status is a success.
  Result<http::Response> exchange(http::Request request, const std::string& region = {}) const;
  // The error that a status other than 2xx stands for.
  Failure explain(const http::Response& response, const std::stop_token& stop) const;
  // For services that speak JSON. `target` is "API.OPERATION".
  Result<Json> call(std::string target, const Json& input, const std::stop_token& stop,
                    const std::string& region = {}) const;

 private:
  Result<Credentials> identity(const std::stop_token& stop) const;

  std::string service_;
  Settings settings_;
  http::Client transport_;
  mutable CredentialChain credentials_;
};

}  // namespace davit::aws
