#include "api/served_endpoint.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"

namespace davit::cli {
namespace {

// The count may differ from an unchanged spec.replicas, by InitialReplicaCount or by a scale of the Deployment.
bool differs_from_spec(const api::ServedEndpoint& served, std::int64_t replicas) {
  return served.endpoint.replicas == replicas && served.description.desired_replicas != replicas &&
         served.description.reason == "NativeDeploymentObjectFound";
}

struct Scale {
  Selection selection;
  std::int64_t replicas = -1;
  bool all = false;

  [[nodiscard]] Result<> run() const {
    return selection.connection.with_client([this](const kube::Client& client) -> Result<> {
      TRY(selection.require_names(client, all));
      std::vector<Selected> selected = TRY(selection.fetch(client));
      std::erase_if(selected, [](const Selected& each) { return !each.kind->has_scale; });
      if (selected.empty()) {
        return fail(Code::not_found, "there is nothing to scale").next_step("name an endpoint or a Deployment");
      }
      for (const Selected& each : selected) {
        TRY(client.merge_patch(resource_of(client, *each.kind), key_of(each.object),
                               {{"spec", {{"replicas", replicas}}}}, "scale"));
        if (each.kind->name == kube::endpoint_configs.kind &&
            differs_from_spec(api::ServedEndpoint::read(each.object), replicas)) {
          TRY(client.merge_patch(kube::deployments, api::deployment_of(key_of(each.object)),
                                 {{"spec", {{"replicas", replicas}}}}, "scale"));
        }
        print_line(display_name(*each.kind, name_of(each.object)) + " scaled");
      }
      return {};
    });
  }
};

}  // namespace

void add_scale(Command& davit) {
  Command command = davit.add("scale", "Set the number of replicas", "davit scale iec chat --replicas 3");
  auto& scale = command.runs<Scale>();
  scale.selection.add_options(command);
  command.number("--replicas", scale.replicas, 0, INT32_MAX, "The new number").required();
  command.flag("--all", scale.all, "Every object of the kind");
}

}  // namespace davit::cli
