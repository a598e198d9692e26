#include "base/version.hpp"

#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

struct Version {
  std::string format;

  [[nodiscard]] Result<> run() const {
    print(format.empty() ? fmt::format("davit {} ({})\n", version(), commit())
                         : format_object({{"version", version()}, {"commit", commit()}}, format));
    return {};
  }
};

}  // namespace

void add_version(Command& davit) {
  Command command = davit.add("version", "Print the version and the commit", "davit version -o json");
  command.option("-o,--output", command.runs<Version>().format, "The format").one_of({"json", "yaml"});
}

}  // namespace davit::cli
