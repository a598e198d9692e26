// A conversation with a model, on the terminal.
#pragma once

#include "kube/client.hpp"

namespace davit::cli {

class Chat {
 public:
  // `client` is asked about the endpoint while it wakes.
  Chat(std::string gateway_url, std::string admin_token, const kube::Client& client, ObjectKey endpoint)
      : url_(std::move(gateway_url)),
        admin_token_(std::move(admin_token)),
        client_(client),
        endpoint_(std::move(endpoint)) {}

  // The gateway hears of a new endpoint, and of a first admin token, a moment after the API.
  [[nodiscard]] Result<> await_model() const;
  // Prints the answer as it arrives.
  Result<> ask(const std::string& question);
  // Until the input ends.
  void converse();

 private:
  [[nodiscard]] http::Headers headers() const;

  std::string url_;
  std::string admin_token_;
  const kube::Client& client_;
  // Its model has the same name.
  ObjectKey endpoint_;
  Json messages_ = Json::array();
  // It is this machine's own gateway, whose certificate may be for any name.
  http::Client transport_{{.verify_peer = false, .use_proxy = false}};
};

}  // namespace davit::cli
