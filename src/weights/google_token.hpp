// Access tokens for Google Cloud Storage, from a credentials file or else from the machine's metadata server.
#pragma once

#include <mutex>

#include "base/json.hpp"
#include "http/client.hpp"

namespace davit::weights {

// The content of the file that GOOGLE_APPLICATION_CREDENTIALS would name.
inline constexpr std::string_view google_key_variable = "GOOGLE_APPLICATION_CREDENTIALS_JSON";
inline constexpr std::string_view google_token_url = "https://oauth2.googleapis.com/token";

// Safe to share between threads.
class GoogleToken {
 public:
  explicit GoogleToken(StringMap variables) : variables_(std::move(variables)) {}

  // Empty for an anonymous caller.
  Result<std::string> get(const std::stop_token& stop);
  // Makes the next `get` look again.
  void forget();

 private:
  // The token server's answer; null if there are no credentials.
  [[nodiscard]] Result<Json> obtain(const std::stop_token& stop) const;
  [[nodiscard]] Result<Json> ask_metadata_server(const std::stop_token& stop) const;

  StringMap variables_;
  std::mutex mutex_;
  std::string token_;
  TimePoint renew_at_;
};

}  // namespace davit::weights
