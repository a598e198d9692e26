// How a command finds the API, in either home.
#pragma once

#include "api/kinds.hpp"
#include "cli/support/command.hpp"
#include "kube/client.hpp"

namespace davit::cli {

// Where keys are kept, unless Davit is installed elsewhere.
inline constexpr std::string_view system_namespace = "davit-system";

// $DAVIT_DATA_DIR, or else davit in the user's data folder.
fs::path default_data_folder();

struct ApiOptions {
  std::string kubeconfig;
  // As given with -n; empty if it was not.
  std::string ns;

  void add_options(Command& command);
  // The first there is of --kubeconfig, $KUBECONFIG, the pod's own account, that of `davit up`, and ~/.kube/config.
  // Its namespace is the one to use.
  [[nodiscard]] Result<kube::Config> load() const;
  // The namespace that Davit itself lives in.
  [[nodiscard]] std::string own_namespace(const kube::Config& config) const;
  // Runs `work`, and says what to do if the server is not there.
  [[nodiscard]] Result<> with_client(const std::function<Result<>(const kube::Client&)>& work) const;
};

// It asks the server where the CRDs that may define the kind differ in their plurals or versions.
kube::Resource resource_of(const kube::Client& client, const api::Kind& kind);
// "deployment.apps/chat", as kubectl prints it.
std::string display_name(const api::Kind& kind, const std::string& name);

}  // namespace davit::cli
