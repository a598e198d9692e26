// Finds AWS credentials where AWS's own tools do: the environment, web identity, a profile, the container's agent (EKS
// Pod Identity, ECS) and instance metadata. With none of them, the caller is anonymous.
#pragma once

#include <mutex>
#include <optional>

#include "aws/settings.hpp"
#include "aws/signature.hpp"

namespace davit::aws {

// Safe to share between threads.
class CredentialChain {
 public:
  explicit CredentialChain(Settings settings) : settings_(std::move(settings)) {}

  // Temporary credentials are renewed five minutes early. If that fails, they are used for as long as they last.
  Result<Credentials> get(WallTime now, const std::stop_token& stop);
  // Makes the next `get` look again.
  void forget();

 private:
  using Found = Result<std::optional<Credentials>>;

  [[nodiscard]] Result<Credentials> find(const std::stop_token& stop) const;
  [[nodiscard]] Found from_profile(const std::string& profile, int depth, const std::stop_token& stop) const;
  [[nodiscard]] Found from_container(const std::stop_token& stop) const;
  [[nodiscard]] Found from_instance(const std::stop_token& stop) const;
  [[nodiscard]] Found from_web_identity(const std::string& role, const std::string& token_file,
                                        const std::stop_token& stop) const;
  [[nodiscard]] Found assume_role(std::string form, const Credentials& caller, const std::stop_token& stop) const;

  Settings settings_;
  http::Client remote_;
  http::Client local_{{.use_proxy = false}};
  std::mutex mutex_;
  std::optional<Credentials> current_;
  WallTime renew_at_;
};

}  // namespace davit::aws
