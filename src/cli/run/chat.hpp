// A conversation with a model, on the terminal.
#pragma once

#include "base/json.hpp"
#include "http/client.hpp"

namespace davit::cli {

class Chat {
 public:
  Chat(std::string gateway_url, std::string pass, std::string model)
      : url_(std::move(gateway_url)), pass_(std::move(pass)), model_(std::move(model)) {}

  // The gateway hears of a new endpoint, and of a first pass, a moment after the API.
  [[nodiscard]] Result<> await_model() const;
  // Prints the answer as it arrives.
  Result<> ask(const std::string& question);
  // Until the input ends.
  void converse();

 private:
  [[nodiscard]] http::Headers headers() const;

  std::string url_;
  std::string pass_;
  std::string model_;
  Json messages_ = Json::array();
  // It is this machine's own gateway, whose certificate may be for any name.
  http::Client transport_{{.verify_peer = false, .use_proxy = false}};
};

}  // namespace davit::cli
