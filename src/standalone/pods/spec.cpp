#include "standalone/pods/spec.hpp"

#include <algorithm>

#include "api/pod.hpp"
#include "engines/flags.hpp"

namespace davit::standalone {
namespace {

constexpr std::int64_t default_file_mode = 0644;

template <class Read>
auto read_each(const Json::array_t& list, const Read& read) {
  std::vector<decltype(read(list.front()))> items;
  items.reserve(list.size());
  for (const Json& item : list) items.push_back(read(item));
  return items;
}

DataRef read_data_ref(const Json& reference, bool is_secret) {
  return {is_secret, text_at_or(reference, "secretName", text_at(reference, "name")), flag_at(reference, "optional")};
}

DownwardRef read_downward_ref(const Json& holder) {
  if (!holder.contains("resourceFieldRef")) return FieldRef{text_at(holder, "fieldRef.fieldPath")};
  const Json& reference = holder["resourceFieldRef"];
  const double divisor = as_quantity(at(reference, "divisor")).value_or(0);
  return ResourceFieldRef{text_at(reference, "containerName"), text_at(reference, "resource"),
                          divisor > 0 ? divisor : 1};
}

EnvVar::Source read_env_source(const Json& source) {
  if (source.contains("fieldRef") || source.contains("resourceFieldRef")) return read_downward_ref(source);
  if (source.size() != 1) return UnsupportedSource();
  const Json& reference = source.front();
  if (source.contains("fileKeyRef")) {
    return EnvVar::FileKeyRef{text_at(reference, "volumeName"), text_at(reference, "path"), text_at(reference, "key"),
                              flag_at(reference, "optional")};
  }
  return EnvVar::KeyRef{read_data_ref(reference, source.contains("secretKeyRef")), text_at(reference, "key")};
}

EnvVar read_env_var(const Json& variable) {
  const Json& source = at(variable, "valueFrom");
  return {text_at(variable, "name"), text_at(variable, "value"),
          source.empty() ? std::nullopt : std::optional(read_env_source(source))};
}

EnvFromSource read_env_from(const Json& source) {
  const bool is_secret = source.contains("secretRef");
  return {read_data_ref(at(source, is_secret ? "secretRef" : "configMapRef"), is_secret), text_at(source, "prefix")};
}

ContainerPort read_port(const Json& port) {
  return {.name = text_at(port, "name"),
          .container_port = integer_at(port, "containerPort"),
          .host_port = port.contains("hostPort") ? std::optional(integer_at(port, "hostPort")) : std::nullopt,
          .protocol = lowercase(text_at_or(port, "protocol", "tcp"))};
}

VolumeMount read_mount(const Json& mount) {
  return {text_at(mount, "name"), text_at(mount, "mountPath"), text_at(mount, "subPath"), flag_at(mount, "readOnly")};
}

Handler::Address read_handler_address(const Json& action, const std::vector<ContainerPort>& ports) {
  const Json& port = at(action, "port");
  Handler::Address address{text_at(action, "host"), integer_at(action, "port"), port.is_string(), to_text(port)};
  if (address.is_named) {
    const auto named = std::ranges::find(ports, text_at(port), &ContainerPort::name);
    address.port = named == ports.end() ? parse_number<int>(text_at(port)).value_or(0) : named->container_port;
  }
  return address;
}

Handler read_handler(const Json& handler, const std::vector<ContainerPort>& ports) {
  if (handler.contains("httpGet")) {
    const Json& get = handler["httpGet"];
    const auto read_header = [](const Json& header) {
      return std::pair(text_at(header, "name"), text_at(header, "value"));
    };
    return {Handler::HttpGet{read_handler_address(get, ports), lowercase(text_at_or(get, "scheme", "http")),
                             text_at(get, "path"), read_each(list_at(get, "httpHeaders"), read_header)}};
  }
  if (handler.contains("tcpSocket")) return {Handler::TcpSocket{read_handler_address(handler["tcpSocket"], ports)}};
  if (handler.contains("grpc")) {
    return {Handler::Grpc{read_handler_address(handler["grpc"], ports), text_at(handler, "grpc.service")}};
  }
  if (handler.contains("exec")) return {Handler::Exec{strings_at(handler, "exec.command")}};
  return {Handler::Sleep{integer_at(handler, "sleep.seconds") * 1s}};
}

std::optional<Probe> read_probe(const Json& probe, const std::vector<ContainerPort>& ports) {
  if (probe.is_null()) return std::nullopt;
  const auto setting = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t value = std::min<std::int64_t>(integer_at(probe, name), INT32_MAX);
    return value > 0 ? value : fallback;
  };
  const Probe usual;
  return Probe{.handler = read_handler(probe, ports),
               .initial_delay = setting("initialDelaySeconds", 0) * 1s,
               .period = setting("periodSeconds", usual.period / 1s) * 1s,
               .timeout = setting("timeoutSeconds", usual.timeout / 1s) * 1s,
               .success_threshold = setting("successThreshold", usual.success_threshold),
               .failure_threshold = setting("failureThreshold", usual.failure_threshold),
               .termination_grace_period = setting("terminationGracePeriodSeconds", 0) * 1s};
}

PullPolicy read_pull_policy(std::string_view policy) {
  if (policy == "Always") return PullPolicy::always;
  return policy == "Never" ? PullPolicy::never : PullPolicy::if_not_present;
}

std::vector<ContainerSpec> read_containers(const Json::array_t& listed, std::string_view pod_policy, bool are_init) {
  RestartPolicy restart = are_init || pod_policy == "OnFailure" ? RestartPolicy::on_failure : RestartPolicy::always;
  if (pod_policy == "Never") restart = RestartPolicy::never;
  return read_each(listed, [&](const Json& container) { return ContainerSpec::read(container, restart); });
}

Volume::File read_volume_file(const Json& item, std::int64_t default_mode) {
  return {text_at(item, "path"), integer_at(item, "mode", default_mode)};
}

// `holder` is a volume, or one source of a projected volume.
Volume::Projection read_projection(const Json& holder, std::int64_t volume_mode) {
  if (holder.contains("downwardAPI")) {
    return Volume::DownwardFiles{read_each(list_at(holder, "downwardAPI.items"), [&](const Json& item) {
      return std::pair(read_downward_ref(item), read_volume_file(item, volume_mode));
    })};
  }
  const bool is_secret = holder.contains("secret");
  const Json& source = at(holder, is_secret ? "secret" : "configMap");
  if (source.is_null()) return UnsupportedSource();
  const std::int64_t mode = integer_at(source, "defaultMode", volume_mode);
  const auto read_item = [&](const Json& item) {
    return std::pair(text_at(item, "key"), read_volume_file(item, mode));
  };
  return Volume::DataFiles{read_data_ref(source, is_secret), mode, read_each(list_at(source, "items"), read_item)};
}

Volume read_volume(const Json& volume) {
  const std::string& name = text_at(volume, "name");
  if (volume.contains("hostPath")) {
    return {name, Volume::HostPath{text_at(volume, "hostPath.path"), text_at(volume, "hostPath.type")}};
  }
  if (text_at(volume, "emptyDir.medium") == "Memory") return {name, Volume::EmptyDir{.is_in_memory = true}};
  if (volume.contains("persistentVolumeClaim")) {
    return {name, Volume::PersistentVolumeClaim{text_at(volume, "persistentVolumeClaim.claimName")}};
  }
  if (volume.size() == 1 || volume.contains("emptyDir")) return {name, Volume::EmptyDir()};
  if (!volume.contains("projected")) return {name, Volume::Projected{{read_projection(volume, default_file_mode)}}};
  const std::int64_t mode = integer_at(volume, "projected.defaultMode", default_file_mode);
  const auto read_source = [&](const Json& source) { return read_projection(source, mode); };
  return {name, Volume::Projected{read_each(list_at(volume, "projected.sources"), read_source)}};
}

}  // namespace

const Handler::Address* Handler::address() const {
  if (const auto* get = std::get_if<HttpGet>(&action)) return &get->address;
  if (const auto* socket = std::get_if<TcpSocket>(&action)) return &socket->address;
  if (const auto* grpc = std::get_if<Grpc>(&action)) return &grpc->address;
  return nullptr;
}

ContainerSpec ContainerSpec::read(const Json& container, RestartPolicy restart) {
  const std::vector<ContainerPort> listed_ports = read_each(list_at(container, "ports"), read_port);
  const Json& user = at(container, "securityContext.runAsUser");
  return {.name = text_at(container, "name"),
          .image = text_at(container, "image"),
          .image_pull_policy = read_pull_policy(text_at(container, "imagePullPolicy")),
          .command = strings_at(container, "command"),
          .args = strings_at(container, "args"),
          .working_dir = text_at(container, "workingDir"),
          .env_from = read_each(list_at(container, "envFrom"), read_env_from),
          .env = read_each(list_at(container, "env"), read_env_var),
          .ports = listed_ports,
          .volume_mounts = read_each(list_at(container, "volumeMounts"), read_mount),
          .requests = api::read_resource_list(at(container, "resources.requests")),
          .limits = api::read_resource_list(at(container, "resources.limits")),
          .startup_probe = read_probe(at(container, "startupProbe"), listed_ports),
          .readiness_probe = read_probe(at(container, "readinessProbe"), listed_ports),
          .liveness_probe = read_probe(at(container, "livenessProbe"), listed_ports),
          .post_start = read_handler(at(container, "lifecycle.postStart"), listed_ports),
          .pre_stop = read_handler(at(container, "lifecycle.preStop"), listed_ports),
          .restart_policy = text_at(container, "restartPolicy") == "Always" ? RestartPolicy::always : restart,
          .privileged = flag_at(container, "securityContext.privileged"),
          .run_as_user = user.is_null() ? std::nullopt : std::optional(plain_text(user)),
          .tty = flag_at(container, "tty")};
}

Strings ContainerSpec::command_line() const { return engines::command_line_of(image, command, args); }

PodSpec PodSpec::read(const Json& pod) {
  const Json& spec = at(pod, "spec");
  const std::string& restart = text_at(spec, "restartPolicy");
  const auto read_name = [](const Json& reference) { return text_at(reference, "name"); };
  const auto read_gate = [](const Json& gate) { return text_at(gate, "conditionType"); };
  return {.init_containers = read_containers(list_at(spec, "initContainers"), restart, true),
          .containers = read_containers(list_at(spec, "containers"), restart, false),
          .ephemeral_containers = read_containers(list_at(spec, "ephemeralContainers"), "Never", false),
          .volumes = read_each(list_at(spec, "volumes"), read_volume),
          .image_pull_secrets = read_each(list_at(spec, "imagePullSecrets"), read_name),
          .service_account_name = text_at_or(spec, "serviceAccountName", "default"),
          .termination_grace_period = integer_at(spec, "terminationGracePeriodSeconds") * 1s,
          .share_process_namespace = flag_at(spec, "shareProcessNamespace"),
          .has_scheduling_gates = !list_at(spec, "schedulingGates").empty(),
          .readiness_gates = read_each(list_at(spec, "readinessGates"), read_gate)};
}

LocalPod LocalPod::read(const Json& object) {
  const api::Pod common = api::Pod::read(object);
  return {.metadata = common.metadata,
          .spec = PodSpec::read(object),
          .conditions = common.status.conditions,
          .has_ended = api::has_ended(common),
          .status = at(object, "status"),
          .engine = common.engine};
}

}  // namespace davit::standalone
