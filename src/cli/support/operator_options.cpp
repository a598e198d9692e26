#include "cli/support/operator_options.hpp"

#include "base/version.hpp"

namespace davit::cli {
namespace {

Result<Json> engine_peers_from(const std::string& extra, const std::string& own_namespace) {
  Json peers = extra.empty() ? Json::array() : parse_json(extra).value_or(Json());
  if (!peers.is_array()) return fail(Code::misuse, "--engine-peers takes a JSON list of NetworkPolicy peers");
  peers.push_back({{"namespaceSelector", {{"matchLabels", {{"kubernetes.io/metadata.name", own_namespace}}}}},
                   {"podSelector", {{"matchLabels", {{"app.kubernetes.io/name", "davit"}}}}}});
  return peers;
}

}  // namespace

Result<std::pair<std::string, std::string>> split_pair(std::string_view text, std::string_view flag) {
  const auto [name, value] = cut(text, '=');
  if (name.empty() || !text.contains('=')) return fail(Code::misuse, "{}: \"{}\" is not NAME=VALUE", flag, text);
  return std::pair(std::string(name), std::string(value));
}

void OperatorOptions::add_pod_options(Command& command) {
  given.helper_image = fmt::format("davit:{}", version());
  command.heading("Endpoints' pods");
  command.option("--helper-image", given.helper_image, "Davit's own image, which fetches weights").shown_as("IMAGE");
  command.option("--helper-env", helper_variables, "A variable for fetching, such as HF_ENDPOINT")
      .shown_as("NAME=VALUE");
  command.option("--store-path", given.store_path, "A folder on each node that keeps fetched weights").shown_as("DIR");
  command.option("--cache-path", given.agent_path, "The folder in which agents keep caches").shown_as("DIR");
  command.option("--compile-cache-path", given.compile_cache_path, "A folder on each node for engines' compiled code")
      .shown_as("DIR");
  command.flag("--no-compile-cache", no_compile_cache, "Keep no compiled code between starts");
  command.bytes("--compile-cache-limit", given.compile_cache_limit, "For each namespace on each node; 0 is 20Gi");
  command.option("--instance-type", instance_types, "The node labels that an instance type stands for")
      .shown_as("TYPE:LABEL=VALUE,...");
  command.option("--engine-peers", engine_peers, "Who may reach engines besides Davit, as NetworkPolicy peers")
      .shown_as("JSON");
  command.flag("--no-network-policy", no_network_policy, "Let any pod reach the engines");
}

Result<controllers::endpoint::Options> OperatorOptions::resolve(const std::string& own_namespace) const {
  controllers::endpoint::Options options = given;
  options.agent_path = (fs::path(given.agent_path) / "").lexically_normal().parent_path();
  if (no_compile_cache) options.compile_cache_path.clear();
  options.own_ns = own_namespace;
  options.is_ipv6 = environment("KUBERNETES_SERVICE_HOST").contains(':');
  for (const std::string& variable : helper_variables) {
    options.helper_environment.insert(TRY(split_pair(variable, "--helper-env")));
  }
  for (const std::string& mapping : instance_types) {
    const auto [type, labels] = cut(mapping, ':');
    if (!mapping.contains(':')) {
      return fail(Code::misuse, "--instance-type: \"{}\" is not TYPE:LABEL=VALUE,...", mapping);
    }
    StringMap& selector = options.instance_types[std::string(type)];
    for (const std::string_view label : split(labels, ',')) selector.insert(TRY(split_pair(label, "--instance-type")));
  }
  if (!no_network_policy) options.engine_peers = TRY(engine_peers_from(engine_peers, own_namespace));
  options.grants = TRY(grants.load());
  return options;
}

}  // namespace davit::cli
