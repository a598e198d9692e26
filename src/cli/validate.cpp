#include "api/manifest.hpp"
#include "cli/commands.hpp"
#include "cli/connection.hpp"
#include "cli/output.hpp"

namespace davit::cli {
namespace {

struct Validate {
  Strings files;

  [[nodiscard]] Result<> run() const {
    const std::vector<api::Manifest> manifests = TRY(api::read_manifests(files));
    for (const api::Manifest& manifest : manifests) {
      print_line(display_name(*manifest.kind, name_of(manifest.object)) + " is valid");
    }
    return {};
  }
};

}  // namespace

void add_validate(Command& davit) {
  Command command = davit.add("validate", "Check manifests without a server", "davit validate -f chat.yaml");
  command
      .option("-f,--filename", command.runs<Validate>().files, "A manifest, a folder of them, or - for standard input")
      .shown_as("FILE")
      .required();
}

}  // namespace davit::cli
