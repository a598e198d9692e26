#include "cli/commands/commands.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/manifests.hpp"
#include "cli/support/one_machine.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

struct Validate {
  Strings files;
  std::string place = "any";

  [[nodiscard]] Result<> run() const {
    const std::vector<api::Manifest> manifests = TRY(read_own_manifests(files));
    if (place == "any") warn_of_ignored_fields(manifests);
    if (place == "cluster") warn_of_ignored_fields(manifests, {.grants = api::Grants::all()});
    if (place == "machine") warn_of_ignored_fields(manifests, one_machine({}, true));
    for (const api::Manifest& manifest : manifests) {
      print_line(display_name(*manifest.kind, name_of(manifest.object)) + " is valid");
    }
    return {};
  }
};

}  // namespace

void add_validate(Command& davit) {
  Command command = davit.add("validate", "Check manifests without a server", "davit validate -f chat.yaml");
  auto& validate = command.runs<Validate>();
  command.option("-f,--filename", validate.files, "A manifest, a folder of them, or - for standard input")
      .shown_as("FILE")
      .required();
  command.option("--for", validate.place, "Where they will run, which decides the fields that have no effect")
      .one_of({"any", "cluster", "machine"});
}

}  // namespace davit::cli
