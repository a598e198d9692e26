#include "cli/support/api_options.hpp"

#include "api/pool.hpp"
#include "standalone/folders.hpp"

namespace davit::cli {

fs::path default_data_folder() {
  if (std::string chosen = environment("DAVIT_DATA_DIR"); !chosen.empty()) return chosen;
  const std::string data = environment("XDG_DATA_HOME");
  return (data.empty() ? fs::path(environment("HOME")) / ".local/share" : fs::path(data)) / "davit";
}

void ApiOptions::add_options(Command& command) {
  command
      .option("--kubeconfig", kubeconfig,
              "The API to use (default: $KUBECONFIG, that of `davit up`, or ~/.kube/config)")
      .shown_as("FILE");
  command.option("-n,--namespace", ns, "The namespace to use").shown_as("NAME");
}

Result<kube::Config> ApiOptions::load() const {
  std::string path = kubeconfig.empty() ? environment("KUBECONFIG") : kubeconfig;
  const bool is_pod = path.empty() && kube::is_in_cluster();
  for (const fs::path& usual :
       {standalone::Folders{default_data_folder()}.kubeconfig(), fs::path(environment("HOME")) / ".kube/config"}) {
    if (path.empty() && path_exists(usual)) path = usual;
  }
  if (path.empty() && !is_pod) {
    return fail(Code::not_found, "there is no kubeconfig").next_step("start `davit up`, or name one with --kubeconfig");
  }
  kube::Config config = TRY(is_pod ? kube::load_in_cluster_config() : kube::load_kubeconfig(path));
  if (!ns.empty()) config.ns = ns;
  return config;
}

std::string ApiOptions::own_namespace(const kube::Config& config) const {
  const bool is_pod = kubeconfig.empty() && environment("KUBECONFIG").empty() && kube::is_in_cluster();
  return is_pod || !ns.empty() ? config.ns : std::string(system_namespace);
}

Result<> ApiOptions::with_client(const std::function<Result<>(const kube::Client&)>& work) const {
  Result<> outcome = work(kube::Client(TRY(load())));
  if (!failed_with(outcome, Code::unavailable) || !outcome.error().message.starts_with("cannot connect")) {
    return outcome;
  }
  return fail(outcome.error())
      .next_step("check that `davit up` or the cluster is running, or name another with --kubeconfig");
}

kube::Resource resource_of(const kube::Client& client, const api::Kind& kind) {
  const kube::Resource own{kind.api_version(), kind.name, kind.plural, kind.namespaced};
  return kind.group == api::old_pool_group ? client.locate(kind.group, kind.name).value_or(own) : own;
}

std::string display_name(const api::Kind& kind, const std::string& name) {
  return fmt::format("{}{}{}/{}", lowercase(kind.name), kind.group.empty() ? "" : ".", kind.group, name);
}

}  // namespace davit::cli
