#include "cli/commands/commands.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/apply_manifests.hpp"
#include "cli/support/manifests.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

struct Apply {
  ApiOptions connection;
  Strings files;
  ApplyOptions options;

  Result<> run() {
    const std::vector<api::Manifest> manifests = TRY(read_manifests_to_act_on(files));
    options.ns = connection.ns;
    return connection.with_client(
        [&](const kube::Client& client) { return apply_manifests(client, manifests, options, print_line); });
  }
};

}  // namespace

void add_apply(Command& davit) {
  Command command = davit.add("apply", "Create or update the objects in manifests", "davit apply -f chat.yaml");
  auto& apply = command.runs<Apply>();
  command.option("-f,--filename", apply.files, "A manifest, a folder of them, or - for standard input")
      .shown_as("FILE")
      .required();
  command.flag("--dry-run", apply.options.dry_run, "Have the server check them, and store nothing");
  command.flag("--create-namespace", apply.options.create_namespaces, "Create the namespaces that they need");
  apply.connection.add_options(command);
}

}  // namespace davit::cli
