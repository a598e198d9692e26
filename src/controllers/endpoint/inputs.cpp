#include "controllers/endpoint/inputs.hpp"

#include "api/accelerators.hpp"
#include "api/endpoint_rules.hpp"
#include "aws/partition.hpp"
#include "base/digest.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/transfer.hpp"
#include "controllers/group/pod_setup.hpp"
#include "engines/flags.hpp"
#include "engines/transfer.hpp"

namespace davit::controllers::endpoint {
namespace {

void erase_at(Json& object, std::string_view path) {
  const size_t dot = path.rfind('.');
  if (!at(object, path).is_null()) place_at(object, path.substr(0, dot)).erase(std::string(path.substr(dot + 1)));
}

Result<> check_source(const api::Endpoint& endpoint, const Options& options) {
  const api::ModelSource& source = endpoint.source;
  if (source.type != api::ModelSource::Type::fsx) return {};
  if (!options.has_nodes) {
    return fail(Code::invalid, "spec.modelSourceConfig: an fsx source needs a cluster with the FSx CSI driver")
        .next_step("mount the file system here, and name the folder in a kubernetesVolume source with a hostPath");
  }
  // The driver mounts whatever the DNS name points to, whichever id comes with it.
  const bool names_another = !source.dns_name.empty() && !(source.dns_name.starts_with(source.origin + ".fsx.") &&
                                                           aws::is_aws_host(source.dns_name));
  const Result<> granted =
      options.grants.check(endpoint.key.ns, "fileSystems", names_another ? source.dns_name : source.origin);
  if (!granted) return fail(granted.error()).within("spec.modelSourceConfig.fsxStorage");
  return {};
}

// A role easily gets GPUs of its own and the worker's sizes. A replica on several nodes is checked with its group.
Result<> check_role_size(const Inputs& inputs) {
  const Strings words = command_line_of(inputs.worker);
  const std::int64_t ranks = engines::size_given_by(words, "--tensor-parallel-size") *
                             engines::size_given_by(words, "--pipeline-parallel-size");
  const auto gpus = static_cast<std::int64_t>(api::amount_of(inputs.accelerators(), api::gpu_resource));
  if (!inputs.roles || inputs.settings.nodes > 1 || gpus == 0 || ranks <= gpus) return {};
  return fail(Code::invalid, "spec.pdSpec: the {} role's parallel sizes make {} ranks, and it has {}",
              api::name_of_role(inputs.role), ranks, counted(gpus, "GPU"))
      .next_step("give it more in its resources, or smaller sizes in its args");
}

}  // namespace

Json Inputs::annotations() const {
  const std::string& name = endpoint.key.name;
  return api::label_value_for(name) == name ? Json::object() : Json{{api::endpoint_name_annotation, name}};
}

api::ResourceList Inputs::accelerators() const {
  api::ResourceList all = api::accelerators_in(worker.resources.limits);
  all.merge(api::accelerators_in(worker.resources.requests));
  return all;
}

Json Inputs::selector() const {
  return {{api::endpoint_label, api::label_value_for(endpoint.key.name)},
          {api::service_label, api::service_label_value}};
}

Json Inputs::labels() const {
  Json all = metadata.labels;
  all.update(selector());
  return all;
}

Result<Inputs> read_inputs(const Json& object, const Options& options) {
  api::Problems problems;
  api::check_endpoint(object, problems);
  // That has a condition of its own, and must stop neither the model nor its other adapters.
  std::erase_if(problems, [](const api::Problem& each) { return each.message.starts_with(api::adapters_annotation); });
  Strings lines;
  for (const api::Problem& problem : problems) lines.push_back(problem.text());
  if (!lines.empty()) return fail(Code::invalid, "{}", join(lines, "\n"));

  Json applicable = object;
  applicable.erase("status");
  for (const Options::Inapplicable& group : options.inapplicable) {
    for (const std::string& path : group.paths) erase_at(applicable, path);
  }
  auto config = api::EndpointConfig::read(std::move(applicable));
  TRY(check_source(config.endpoint, options));
  const bool wants_all_files = TRY(api::wants_all_files(object));
  api::PodSettings settings = TRY(api::read_pod_settings(object));
  Inputs inputs = with_role({std::move(config), std::move(settings), wants_all_files, options}, api::Role::decode);
  inputs.transfer_obstacle = find_transfer_obstacle(inputs);
  TRY(check_role_size(inputs));
  if (inputs.is_split()) TRY(check_role_size(with_role(inputs, api::Role::prefill)));
  TRY(group::check_group(inputs));
  if (inputs.is_split()) TRY(group::check_group(with_role(inputs, api::Role::prefill)));
  return inputs;
}

Inputs with_role(Inputs inputs, api::Role role) {
  if (!inputs.roles) return inputs;
  const api::RoleSpec& spec = inputs.roles->of(role);
  inputs.role = role;
  inputs.endpoint.replicas = inputs.endpoint.initial_replicas = spec.replicas;
  inputs.has_auto_scaling_spec = spec.is_autoscaled;

  api::WorkerSpec& worker = inputs.worker = api::WorkerSpec::read(inputs.worker_json());
  if (spec.resources) worker.resources = *spec.resources;
  if (worker.command.empty() && worker.args.empty() && !spec.args.empty()) worker.args = default_arguments(inputs);
  // A shell takes the word after its script for its own name, and leaves that out of "$@".
  const Strings words = command_line_of(worker);
  if (const auto script = engines::find_script(words); script && *script + 1 == words.size()) {
    worker.args.emplace_back("sh");
  }
  worker.args = engines::override_flags(worker.args, spec.args);
  return inputs;
}

std::string revision_of(const Inputs& inputs) {
  Json parts = inputs.pod_sections();
  parts.update({{"labels", inputs.labels()}, {"healthCheckPath", inputs.endpoint.health_path}});
  const auto add = [&](const std::string& name, Json value) { set_unless_empty(parts, name, std::move(value)); };
  for (const std::string& type : inputs.endpoint.instance_types) {
    const auto mapped = inputs.options.instance_types.find(type);
    parts["instanceTypes"].push_back(mapped == inputs.options.instance_types.end() ? Json(type) : Json(mapped->second));
  }
  for (const std::string_view annotation : api::pod_annotations) {
    add(std::string(annotation), inputs.metadata.annotation(annotation));
  }
  if (inputs.wants_all_files) parts["allFiles"] = true;
  if (inputs.endpoint.adapters.is_enabled) parts["adapters"] = true;
  if (inputs.roles) parts["roles"] = {inputs.is_split(), inputs.endpoint.routing.strategy == "kvaware"};
  add("store", inputs.options.store_path);
  if (inputs.cache) {
    add("cache", {inputs.cache->cache.key.text(), inputs.cache->cache.copy_name(), inputs.cache->group});
  }
  return sha256_hex(to_text(parts)).substr(0, 10);
}

}  // namespace davit::controllers::endpoint
