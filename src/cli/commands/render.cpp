#include "controllers/endpoint/render.hpp"

#include <algorithm>

#include "api/schema.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/manifests.hpp"
#include "cli/support/operator_options.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"
#include "controllers/pool/render.hpp"

namespace davit::cli {
namespace {

namespace endpoint = controllers::endpoint;

struct Render {
  Strings files;
  std::string ns;
  std::string format = "yaml";
  OperatorOptions operator_options{.grants = {.all = true}};

  [[nodiscard]] Result<> run() const {
    const endpoint::Options options = TRY(operator_options.resolve(std::string(system_namespace)));
    std::vector<api::Manifest> manifests = TRY(read_own_manifests(files));
    warn_of_ignored_fields(manifests, options);
    std::vector<Json> children;
    for (api::Manifest& manifest : manifests) {
      const bool is_pool = manifest.kind->name == "InferencePool";
      if (!is_pool && manifest.kind->name != kube::endpoint_configs.kind) continue;
      manifest.object["metadata"]["namespace"] = TRY(key_for(manifest, ns, ns.empty() ? "default" : ns)).ns;
      api::apply_defaults(manifest.kind->schema, manifest.object);
      if (is_pool) {
        if (auto service = controllers::pool::render_service(api::InferencePool::read(manifest.object), {})) {
          children.push_back(std::move(*service));
        }
        continue;
      }
      const Result<endpoint::Inputs> inputs = endpoint::read_inputs(manifest.object, options);
      if (!inputs) return fail(inputs.error()).within(manifest.origin);
      std::ranges::move(endpoint::render(*inputs), std::back_inserter(children));
    }
    print(format_object(list_of(std::move(children)), format));
    return {};
  }
};

}  // namespace

void add_render(Command& davit) {
  Command command =
      davit.add("render", "Print the objects that endpoints and pools become on a cluster, without a server",
                "davit render -f chat.yaml -o json");
  auto& render = command.runs<Render>();
  command.option("-f,--filename", render.files, "A manifest, a folder of them, or - for standard input")
      .shown_as("FILE")
      .required();
  command.option("-n,--namespace", render.ns, "For objects that name none").shown_as("NAME");
  command.option("-o,--output", render.format, "The format").one_of({"yaml", "json"});
  render.operator_options.add_pod_options(command);
}

}  // namespace davit::cli
