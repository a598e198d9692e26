#include "cli/support/key_location.hpp"

namespace davit::cli {

void warn_of_damage(const Error& error) {
  fmt::print(stderr, "warning: usage leaves out {}\n", printable(error.text()));
}

void KeyLocation::add_options(Command& command) {
  command.heading("Where keys and usage are kept");
  command.option("--keys", file, "In this file, for `davit gateway --backend`").shown_as("FILE");
  command.option("--usage-dir", usage_folder, "That gateway's usage, if it is not in FILE.usage").shown_as("DIR");
  command.option("--kubeconfig", connection.kubeconfig, "Or behind this API").shown_as("FILE");
  command.option("-n,--namespace", connection.ns, "The namespace that Davit is installed in (default: davit-system)")
      .shown_as("NAME");
}

Result<> KeyLocation::with_stores(const std::function<Result<>(const Stores&)>& work) const {
  if (!file.empty()) {
    return work({*gateway::KeyStore::in_file(file),
                 *usage::Store::in_folder(usage_folder.empty() ? usage_folder_beside(file) : usage_folder)});
  }
  if (!usage_folder.empty()) return fail(Code::misuse, "--usage-dir goes with --keys");
  const std::string ns = connection.own_namespace(TRY(connection.load()));
  return connection.with_client([&](const kube::Client& client) {
    return work({*gateway::KeyStore::in_secrets(client, ns), *usage::Store::in_secrets(client, ns), &client});
  });
}

}  // namespace davit::cli
