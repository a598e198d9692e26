#include "controllers/group/pod_setup.hpp"

#include <algorithm>

#include "api/group.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "engines/ranks.hpp"

namespace davit::controllers::group {
namespace {

constexpr std::string_view size_variable = "LWS_GROUP_SIZE";
constexpr std::string_view rank_variable = "LWS_WORKER_INDEX";
constexpr std::string_view port_variable = "DAVIT_LEADER_PORT";
// vLLM's own.
constexpr std::uint16_t usual_rendezvous_port = 29501;
// SGLang's ranks also use some that follow it.
constexpr int rendezvous_ports = 16;

std::uint16_t rendezvous_port(const endpoint::Inputs& inputs) {
  return engines::rendezvous_port_of(endpoint::command_line_of(inputs.worker)).value_or(usual_rendezvous_port);
}

// A claim does not say how many devices it brings, and other accelerators may have several ranks each, or share one.
std::optional<std::int64_t> count_gpus_per_node(const endpoint::Inputs& inputs) {
  if (!inputs.worker.resources.claims.empty()) return std::nullopt;
  double count = 0;
  for (const auto& [resource, amount] : inputs.accelerators()) {
    if (!resource.contains("gpu") && !resource.contains("gaudi")) return std::nullopt;
    count += amount;
  }
  return static_cast<std::int64_t>(count);
}

Result<Strings> rank_flags_for(const endpoint::Inputs& inputs) {
  return engines::missing_rank_flags(endpoint::command_line_of(inputs.worker),
                                     {.nodes = inputs.settings.nodes,
                                      .gpus_per_node = count_gpus_per_node(inputs),
                                      .rank = fmt::format("$({})", rank_variable),
                                      .leader_host = fmt::format("$({})", leader_address_variable),
                                      .leader_port = fmt::format("$({})", port_variable),
                                      .is_ipv6 = inputs.options.is_ipv6,
                                      .sends_cache = inputs.is_split() && inputs.role == api::Role::prefill,
                                      .receives_cache = inputs.is_split() && inputs.role == api::Role::decode});
}

bool uses_group_variables(const api::WorkerSpec& worker) {
  std::string text = join(endpoint::command_line_of(worker), " ");
  for (const api::EnvVar& variable : worker.env) text += ' ' + variable.value;
  return text.contains(rank_variable) || text.contains(leader_address_variable);
}

Result<> check_engine(const endpoint::Inputs& inputs) {
  const Strings command_line = endpoint::command_line_of(inputs.worker);
  if (!engines::knows_rank_flags(command_line) && !uses_group_variables(inputs.worker)) {
    return fail(Code::invalid, "Davit knows how to spread vLLM and SGLang over {} nodes, but not \"{}\"",
                inputs.settings.nodes,
                shorten(inputs.worker.command.empty() ? inputs.worker.image : inputs.worker.command.front(), 80))
        .next_step("set command to [vllm, serve] or [sglang, serve], or use {} and {} in its command or variables",
                   rank_variable, leader_address_variable);
  }
  TRY(rank_flags_for(inputs));
  if (inputs.endpoint.adapters.is_enabled) {
    return fail(Code::invalid, "{} would reach only the first of {} nodes", api::adapters_annotation,
                inputs.settings.nodes)
        .next_step("put the adapters on a volume, and name them in the engine's own flags");
  }
  return {};
}

Result<> check_one_machine(const endpoint::Inputs& inputs) {
  if (inputs.options.runs_images) {
    return fail(Code::invalid, "a replica's {} pods cannot reach each other from this machine's containers",
                inputs.settings.nodes)
        .next_step("give one pod all the GPUs, or start davit up without --runtime");
  }
  if (inputs.metadata.annotation(api::warm_sleep_annotation).empty()) return {};
  return fail(Code::invalid, "{} cannot keep the {} pods of a replica", api::warm_sleep_annotation,
              inputs.settings.nodes)
      .next_step("give one pod all the GPUs, or remove that annotation");
}

Json field_variable(std::string_view name, const std::string& path) {
  return {{"name", name}, {"valueFrom", {{"fieldRef", {{"fieldPath", path}}}}}};
}

// They come first, so that the user's can refer to them. A name that is set already stays as it is.
void add_variables(Json::array_t variables, Json& container) {
  const Json::array_t given = list_at(container, "env");
  std::erase_if(variables,
                [&](const Json& each) { return !find_item(given, "name", text_at(each, "name")).is_null(); });
  variables.insert(variables.end(), given.begin(), given.end());
  container["env"] = std::move(variables);
}

Json serving_ports(const endpoint::Inputs& inputs) {
  const api::Endpoint& endpoint = inputs.endpoint;
  std::set ports{endpoint.port, endpoint.metrics.port, endpoint.routing.events_port, endpoint.routing.replay_port};
  ports.erase(0);
  // By name too, for the replicas that an edit of the port has yet to replace.
  Json all = Json::array({{{"protocol", "TCP"}, {"port", inputs.worker.port_name}}});
  for (const std::uint16_t port : ports) all.push_back({{"protocol", "TCP"}, {"port", port}});
  return all;
}

}  // namespace

Result<> check_group(const endpoint::Inputs& inputs) {
  if (inputs.settings.nodes == 1) return {};
  Result<> checked = check_engine(inputs);
  if (checked && !inputs.options.has_nodes) checked = check_one_machine(inputs);
  if (!checked) return fail(checked.error()).within(api::nodes_annotation);
  return {};
}

void prepare_leader(const endpoint::Inputs& inputs, Json& pod_template) {
  if (inputs.settings.nodes == 1) return;
  const std::string size = std::to_string(inputs.settings.nodes);
  const Strings command_line = endpoint::command_line_of(inputs.worker);
  Json& metadata = pod_template["metadata"];
  metadata["labels"].update({{api::group_size_label, size}, {api::group_rank_label, "0"}});
  // On one machine the groups share the ports, so each is given its own as it is placed.
  if (inputs.options.has_nodes || engines::rendezvous_port_of(command_line)) {
    metadata["annotations"][leader_port_annotation] = std::to_string(rendezvous_port(inputs));
  }

  Json& spec = pod_template["spec"];
  spec["schedulingGates"].push_back({{"name", api::group_gate}});
  spec["readinessGates"].push_back({{"conditionType", api::group_condition}});
  Json& engine = spec["containers"][0];
  for (const std::string& flag : rank_flags_for(inputs).value_or(Strings())) engine["args"].push_back(flag);
  if (const std::string_view host = engines::host_variable_of(command_line); !host.empty()) {
    add_variables(Json::array_t(1, field_variable(host, "status.podIP")), engine);
  }
  const Json::array_t variables{
      field_variable(leader_address_variable, "status.podIP"),
      {{"name", size_variable}, {"value", size}},
      field_variable(rank_variable, fmt::format("metadata.labels['{}']", api::group_rank_label)),
      field_variable(port_variable, fmt::format("metadata.annotations['{}']", leader_port_annotation))};
  for (const char* list : {"initContainers", "containers"}) {
    if (!spec.contains(list)) continue;
    for (Json& container : spec[list]) add_variables(variables, container);
  }
}

void close_rank_ports(const endpoint::Inputs& inputs, Json& ingress_rules) {
  if (inputs.settings.nodes == 1) return;
  for (Json& rule : ingress_rules) {
    if (at(rule, "from") == inputs.options.engine_peers) {
      rule["ports"] = serving_ports(inputs);
      continue;
    }
    // A group's own policy admits the other role. This is left for the single pods that a rollout has yet to replace.
    rule["ports"] = ports_beside_rendezvous(rendezvous_port(inputs));
    for (Json& peer : rule["from"]) {
      peer["podSelector"]["matchExpressions"].push_back({{"key", api::group_size_label}, {"operator", "DoesNotExist"}});
    }
  }
}

Json ports_beside_rendezvous(std::uint16_t rendezvous_port) {
  Json ranges = Json::array();
  for (const auto& [first, last] :
       {std::pair(1, rendezvous_port - 1), std::pair(rendezvous_port + rendezvous_ports, int{UINT16_MAX})}) {
    if (first <= last) ranges.push_back({{"protocol", "TCP"}, {"port", first}, {"endPort", last}});
  }
  return ranges;
}

}  // namespace davit::controllers::group
