// Keeps the proof of who is calling fresh: token files that rotate, and plugins such as `aws eks get-token`.
#pragma once

#include <memory>
#include <mutex>

#include "kube/config.hpp"

namespace davit::kube {

class CredentialProvider {
 public:
  struct Current {
    // Holds the client certificate, if there is one.
    std::shared_ptr<const http::Client> transport;
    std::string token;
  };

  explicit CredentialProvider(Config config) : config_(std::move(config)) {}

  Result<Current> get();
  // After a refusal. False if asking again cannot give anything new.
  bool invalidate();

 private:
  Result<> refresh();
  Result<> run_plugin();

  std::mutex mutex_;
  Config config_;
  Current current_;
  WallTime good_until_;
};

}  // namespace davit::kube
