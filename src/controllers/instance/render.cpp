#include "controllers/instance/render.hpp"

#include <algorithm>

#include "api/instance_rules.hpp"
#include "base/digest.hpp"
#include "controllers/children.hpp"
#include "controllers/helper_container.hpp"

namespace davit::controllers::instance {
namespace {

constexpr int grace_seconds = 10;
constexpr int owner_only = 0600;

Json labels_for(const api::Instance& instance) {
  const auto [name, value] = cut(instance_children_selector, '=');
  return {{instance_label, instance.metadata.uid}, {name, value}};
}

std::string port_name(const api::InstancePort& port) {
  return fmt::format("{}-{}", lowercase(port.protocol), port.port);
}

class PodBuilder {
 public:
  explicit PodBuilder(const PodInputs& inputs) : inputs_(inputs), asked_(inputs.instance.spec) {}

  Json build() && {
    add_volumes();
    if (!asked_.ssh_public_key.empty()) add_ssh();
    add_placement();
    finish_main();
    for (size_t i = 0; inputs_.options.has_nodes() && i < list_at(spec_, "initContainers").size(); ++i) {
      match_resources(spec_["initContainers"][i], inputs_.sizing.resources);
    }
    // With a shared process namespace the command is not PID 1, and so ends on TERM and leaves no zombies.
    spec_.update({{"containers", Json::array({main_})},
                  {"automountServiceAccountToken", false},
                  {"enableServiceLinks", false},
                  {"shareProcessNamespace", true},
                  {"terminationGracePeriodSeconds", grace_seconds}});
    if (!asked_.image_pull_secret.empty()) spec_["imagePullSecrets"].push_back({{"name", asked_.image_pull_secret}});
    const Json metadata{{"labels", labels_for(inputs_.instance)},
                        {"annotations", {{revision_annotation, revision_of(inputs_.instance)}}}};
    Json pod = child_of(inputs_.instance.metadata, kube::pods, inputs_.instance.metadata.key,
                        {{"metadata", metadata}, {"spec", spec_}});
    pod["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = true;
    return pod;
  }

 private:
  // A kubelet cannot mount one claim as two volumes of a pod, so like sources share one.
  std::string add(const std::string& name, Json source, std::string_view path, const std::string& inner = {},
                  bool is_read_only = false) {
    const auto [known, is_new] = names_.try_emplace(source.contains("emptyDir") ? name : to_text(source), name);
    source["name"] = name;
    if (is_new) spec_["volumes"].push_back(std::move(source));
    main_["volumeMounts"].push_back(mount(known->second, path, inner));
    if (is_read_only) main_["volumeMounts"].back()["readOnly"] = true;
    return known->second;
  }

  void add_volumes() {
    add("workspace", asked_.workspace.pod_source, asked_.workspace.mount_path);
    for (size_t i = 0; const api::InstanceVolume& volume : asked_.additional_volumes) {
      const std::string name = fmt::format("additional-{}", i++);
      if (volume.artifact.empty()) {
        add(name, volume.pod_source, volume.mount_path, volume.sub_path, volume.read_only);
        continue;
      }
      const ModelVolume& model = inputs_.models.at(volume.artifact);
      const std::string mounted = add(name, model.source, volume.mount_path, model.sub_path, true);
      if (!model.is_cached) continue;
      spec_["initContainers"].push_back(
          helper_container(inputs_.options.helper_image, "await-" + name, {"davit", "models", "await"},
                           {"/davit/source/" + model.sub_path}, mount(mounted, "/davit/source")));
    }
    if (find_item(list_at(main_, "volumeMounts"), "mountPath", "/dev/shm").is_null()) {
      add("shm", {{"emptyDir", {{"medium", "Memory"}}}}, "/dev/shm");
    }
  }

  // The server is started inside the main container, so a session has its files, devices and limits by itself.
  void add_ssh() {
    const std::string kit(api::ssh_kit_path);
    const auto secret = [](const std::string& name) {
      return Json{{"secret", {{"secretName", name}, {"defaultMode", owner_only}}}};
    };
    add("ssh", {{"emptyDir", Json::object()}}, kit, {}, true);
    add("ssh-keys", secret(asked_.ssh_public_key), api::ssh_keys_path, {}, true);
    add("ssh-host", secret(host_key_secret(inputs_.instance).name), api::ssh_host_key_path, {}, true);
    spec_["initContainers"].push_back(
        helper_container(inputs_.options.helper_image, "bring-ssh", {"davit", "ssh-kit"}, {kit}, mount("ssh", kit)));
    main_["lifecycle"]["postStart"]["exec"]["command"] = Strings{kit + "/start", asked_.workspace.mount_path};
  }

  void add_placement() {
    if (!inputs_.options.has_nodes()) return;
    const Hardware& hardware = inputs_.sizing.hardware;
    place_at(spec_, cache::required_nodes)["nodeSelectorTerms"].push_back(inputs_.sizing.placement);
    if (!inputs_.hostname.empty()) spec_["nodeSelector"] = {{"kubernetes.io/hostname", inputs_.hostname}};
    if (!hardware.resource.empty()) {
      spec_["tolerations"].push_back({{"key", hardware.resource}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
    }
    if (hardware.device_manager == DeviceManager::hami) spec_["schedulerName"] = "hami-scheduler";
    set_unless_empty(spec_, "runtimeClassName", inputs_.runtime_class);
  }

  // A terminal keeps an image alive whose own command is a shell.
  void finish_main() {
    main_.update({{"name", "main"},
                  {"image", asked_.image},
                  {"imagePullPolicy", asked_.image_pull_policy},
                  {"resources", inputs_.sizing.resources},
                  {"securityContext", {{"runAsUser", 0}, {"privileged", asked_.privileged}}},
                  {"stdin", true},
                  {"tty", true},
                  {"terminationMessagePolicy", "FallbackToLogsOnError"}});
    set_unless_empty(main_, "args", asked_.command);
    // CUDA's images ask for every card of the node, and NVIDIA's runtime would give them.
    constexpr std::string_view visible = "NVIDIA_VISIBLE_DEVICES";
    Json::array_t variables = asked_.env;
    std::erase_if(variables, [&](const Json& variable) { return text_at(variable, "name") == visible; });
    if (inputs_.sizing.hardware.group.empty()) variables.push_back({{"name", visible}, {"value", "void"}});
    set_unless_empty(main_, "env", variables);
    for (const Json& port : list_at(inputs_.service, "spec.ports")) {
      main_["ports"].push_back(
          {{"name", at(port, "name")}, {"containerPort", at(port, "port")}, {"protocol", at(port, "protocol")}});
      if (!inputs_.options.has_nodes()) main_["ports"].back()["hostPort"] = at(port, "nodePort");
    }
  }

  const PodInputs& inputs_;
  const api::Instance::Spec& asked_;
  Json spec_ = Json::object();
  Json main_ = Json::object();
  // Volumes' names by their sources.
  StringMap names_;
};

}  // namespace

std::string revision_of(const api::Instance& instance) {
  Json volumes = Json::array();
  for (const api::InstanceVolume& volume : instance.spec.additional_volumes) volumes.push_back(volume.verbatim);
  return sha256_hex(instance.spec.node_name + to_text(volumes)).substr(0, 10);
}

std::vector<api::InstancePort> ports_of(const api::Instance& instance) {
  std::vector<api::InstancePort> ports = instance.spec.ports;
  const api::InstancePort ssh{api::ssh_port, "TCP", "ssh"};
  const bool is_listed = std::ranges::count(ports, port_name(ssh), port_name) > 0;
  if (!is_listed && !instance.spec.ssh_public_key.empty()) ports.insert(ports.begin(), ssh);
  return ports;
}

Json render_pod(const PodInputs& inputs) { return PodBuilder(inputs).build(); }

Json render_service(const api::Instance& instance, const std::string& host_key,
                    const std::function<int()>& choose_port) {
  Json service{{"metadata", {{"labels", labels_for(instance)}}},
               {"spec", {{"type", "NodePort"}, {"selector", labels_for(instance)}}}};
  // The way in is then open by the time that the Instance is ready.
  service["spec"]["publishNotReadyAddresses"] = true;
  if (!host_key.empty()) service["metadata"]["annotations"][api::ssh_host_key_annotation] = host_key;
  for (const api::InstancePort& port : ports_of(instance)) {
    service["spec"]["ports"].push_back({{"name", port_name(port)}, {"port", port.port}, {"protocol", port.protocol}});
    if (choose_port) service["spec"]["ports"].back()["nodePort"] = choose_port();
  }
  return child_of(instance.metadata, kube::services, api::service_of_instance(instance.metadata.key), service);
}

}  // namespace davit::controllers::instance
