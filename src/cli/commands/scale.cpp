#include "api/autoscaling.hpp"
#include "api/served_endpoint.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"

namespace davit::cli {
namespace {

// The count may differ from an unchanged spec.replicas, by InitialReplicaCount or by a scale of the Deployment.
bool differs_from_spec(const api::ServedEndpoint& served, std::int64_t replicas) {
  return served.endpoint.replicas == replicas && served.description.desired_replicas != replicas &&
         served.description.reason == "NativeDeploymentObjectFound" && !served.endpoint.split;
}

// Empty for any other kind.
std::optional<api::ServedEndpoint> as_endpoint(const Selected& selected) {
  if (selected.kind->name != kube::endpoint_configs.kind) return std::nullopt;
  return api::ServedEndpoint::read(selected.object);
}

struct Scale {
  Selection selection;
  std::int64_t replicas = -1;
  std::string role_name;
  bool all = false;

  [[nodiscard]] api::Role role() const { return role_name == "prefill" ? api::Role::prefill : api::Role::decode; }
  [[nodiscard]] Json count() const { return {{"spec", {{"replicas", replicas}}}}; }

  [[nodiscard]] Result<> run() const {
    if (!role_name.empty() && replicas == 0) {
      return fail(Code::misuse, "a role needs at least one replica").next_step("leave out --role to stop both");
    }
    return selection.connection.with_client([this](const kube::Client& client) -> Result<> {
      TRY(selection.require_names(client, all));
      std::vector<Selected> selected = TRY(selection.fetch(client));
      std::erase_if(selected, [](const Selected& each) { return !each.kind->has_scale; });
      if (selected.empty()) {
        return fail(Code::not_found, "there is nothing to scale").next_step("name an endpoint or a Deployment");
      }
      for (const Selected& each : selected) TRY(check_role(each));
      for (const Selected& each : selected) {
        TRY(role_name.empty() ? scale_whole(client, each) : scale_role(client, each));
        print_line(display_name(*each.kind, name_of(each.object)) + " scaled");
      }
      return {};
    });
  }

  // Refuses what would have no effect. With roles, spec.replicas only stops an endpoint and starts it again.
  [[nodiscard]] Result<> check_role(const Selected& selected) const {
    const std::string& name = name_of(selected.object);
    const std::optional<api::ServedEndpoint> served = as_endpoint(selected);
    const std::optional<api::PdSpec> roles = api::PdSpec::read(at(selected.object, "spec"));
    if (!served || !roles) {
      if (role_name.empty()) return {};
      return fail(Code::misuse, "{} has no roles", name).next_step("leave out --role");
    }
    const bool is_stopped = roles->decode.replicas == 0;
    if (role_name.empty()) {
      if (roles->prefill.is_autoscaled || roles->decode.is_autoscaled) {
        return fail(Code::invalid, "{} has a role that is autoscaled", name)
            .next_step("change that role's bounds, or scale the other with --role");
      }
      if (replicas == 0 || is_stopped) return {};
      return fail(Code::misuse, "{} has a count for each role", name).next_step("add --role prefill or --role decode");
    }
    const api::StatusCondition& autoscaling = served->description.conditions.get(api::autoscaling_condition);
    if (!autoscaling.type.empty() && api::is_autoscaled(autoscaling.condition(), role())) {
      return fail(Code::invalid, "the {} role of {} is autoscaled", role_name, name)
          .next_step("change its bounds, where the Autoscaling condition in `davit describe` says");
    }
    if (is_stopped) return fail(Code::invalid, "{} is stopped", name).next_step("first scale it to 1, without --role");
    return {};
  }

  [[nodiscard]] Result<> scale_whole(const kube::Client& client, const Selected& selected) const {
    const ObjectKey key = key_of(selected.object);
    TRY(client.merge_patch(resource_of(client, *selected.kind), key, count(), "scale"));
    if (const auto served = as_endpoint(selected); served && differs_from_spec(*served, replicas)) {
      TRY(client.merge_patch(kube::deployments, api::deployment_of(key), count(), "scale"));
    }
    return {};
  }

  [[nodiscard]] Result<> scale_role(const kube::Client& client, const Selected& selected) const {
    const ObjectKey key = key_of(selected.object);
    const std::string_view path =
        role() == api::Role::prefill ? "spec.pdSpec.prefillSpec.replicas" : "spec.pdSpec.decodingSpec.replicas";
    // Only a change of the spec would undo a scale of the Deployment.
    if (integer_at(selected.object, path) == replicas) {
      const Result<Json> scaled =
          client.merge_patch(kube::deployments, api::deployment_of(key, role()), count(), "scale");
      if (!failed_with(scaled, Code::not_found)) TRY(scaled);
      return {};
    }
    Json patch;
    place_at(patch, path) = replicas;
    TRY(client.merge_patch(resource_of(client, *selected.kind), key, patch));
    return {};
  }
};

}  // namespace

void add_scale(Command& davit) {
  Command command = davit.add("scale", "Set the number of replicas", "davit scale iec chat --replicas 3");
  auto& scale = command.runs<Scale>();
  scale.selection.add_options(command);
  command.number("--replicas", scale.replicas, 0, INT32_MAX, "The new number").required();
  command.option("--role", scale.role_name, "For an endpoint with a pdSpec, whose replicas")
      .one_of({"prefill", "decode"});
  command.flag("--all", scale.all, "Every object of the kind");
}

}  // namespace davit::cli
