#include "standalone/pods/image_run.hpp"

#include <set>
#include <thread>

#include "base/pattern.hpp"
#include "standalone/pods/pod_files.hpp"
#include "standalone/pods/references.hpp"
#include "standalone/pods/substitution.hpp"

namespace davit::standalone {
namespace {

std::string_view pull_flag_for(PullPolicy policy) {
  if (policy == PullPolicy::if_not_present) return "missing";
  return policy == PullPolicy::always ? "always" : "never";
}

class ImageRun {
 public:
  ImageRun(const PodSandbox& sandbox, const ContainerSpec& container)
      : sandbox_(sandbox),
        container_(container),
        is_docker_(sandbox.container_tool == "docker"),
        folder_(sandbox.folder() / "containers" / container.name) {}

  Result<Launch> plan(const StringMap& mounts, const StringMap& variables) && {
    const std::string image = TRY(find_image());
    launch_.container = fmt::format("davit-{}-{}", sandbox_.pod.metadata.uid, container_.name);
    launch_.command = {.arguments = {sandbox_.container_tool, "run"}, .environment = current_environment()};
    add("--name={}", launch_.container);
    add("--pull={}", pull_flag_for(container_.image_pull_policy));
    // The shim holds the log, and decides how long a program has to stop.
    for (const char* flag : {"--log-driver=none", "--stop-timeout=0", "--security-opt=label=disable"}) add("{}", flag);
    TRY(make_folders(folder_));
    TRY(note_image(folder_, sandbox_.container_tool, image));
    TRY(add_variables(variables));
    TRY(add_mounts(mounts));
    TRY(add_registries());
    add_ports();
    add_limits_and_security();

    Strings words = container_.command;
    const bool has_program = !words.empty();
    std::ranges::copy(container_.args, std::back_inserter(words));
    for (std::string& word : words) word = expand_variables(word, variables);
    if (has_program) add("--entrypoint={}", words.front());
    add("{}", image);
    launch_.command.arguments.insert(launch_.command.arguments.end(), words.begin() + int{has_program}, words.end());
    return std::move(launch_);
  }

 private:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    launch_.command.arguments.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  // podman has no default registry, and files what is built under a short name below localhost/.
  [[nodiscard]] Result<std::string> find_image() const {
    const std::string& image = container_.image;
    if (image.starts_with('-')) return fail(Code::invalid, "\"{}\" is not an image", image);
    std::string qualified = is_docker_ ? image : qualify_image(image);
    if (qualified == image || container_.image_pull_policy == PullPolicy::always) return qualified;
    std::string built = "localhost/" + image;
    const Result<ProcessResult> asked =
        run({{sandbox_.container_tool, "image", "exists", built}, current_environment()}, 30s);
    return asked && asked->exit_code == 0 ? built : qualified;
  }

  // A file cannot hold a value of several lines, which so goes through the tool's own environment.
  Result<> add_variables(const StringMap& variables) {
    std::string lines;
    for (const auto& [name, value] : variables) {
      if (value.find_first_of("\r\n") == std::string::npos) {
        lines += fmt::format("{}={}\n", name, value);
        continue;
      }
      launch_.command.environment[name] = value;
      add("--env={}", name);
    }
    add("--env-file={}", (folder_ / "variables").native());
    return write_file(folder_ / "variables", lines, 0600);
  }

  Result<> add_mounts(const StringMap& mounts) {
    for (const auto& [path, real] : mounts) {
      if (path.contains(':')) {
        return fail(Code::invalid, "{} cannot mount at {}, which has a colon", sandbox_.container_tool, path);
      }
      const bool is_read_only =
          std::ranges::any_of(container_.volume_mounts, [&place = path](const VolumeMount& mount) {
            return mount.read_only && fs::path(mount.mount_path) / "" == fs::path(place) / "";
          });
      add("--volume={}:{}{}", real, path, is_read_only ? ":ro" : "");
    }
    return {};
  }

  // Without any, the user's own logins hold.
  Result<> add_registries() {
    Json config;
    for (const std::string& secret : sandbox_.pod.spec.image_pull_secrets) {
      const StringMap entries = TRY(read_entries(sandbox_, {.is_secret = true, .name = secret, .optional = true}));
      config.merge_patch(parse_json(value_of(entries, ".dockerconfigjson")).value_or(Json::object()));
    }
    if (config.empty()) return {};
    launch_.command.environment[is_docker_ ? "DOCKER_CONFIG" : "REGISTRY_AUTH_FILE"] =
        is_docker_ ? folder_ : folder_ / "config.json";
    return write_file(folder_ / "config.json", to_text(config), 0600);
  }

  [[nodiscard]] bool is_first() const {
    const std::vector<ContainerSpec>& containers = sandbox_.pod.spec.containers;
    return !containers.empty() && containers.front().name == container_.name;
  }

  // Only to loopback: a hostPort at its usual address, and the rest, with those of probes and metrics, at the pod's
  // own.
  void add_ports() {
    std::set<std::pair<std::int64_t, std::string>> own;
    for (const ContainerPort& port : container_.ports) {
      if (port.host_port) {
        add("--publish=127.0.0.1:{}:{}/{}", *port.host_port, port.container_port, port.protocol);
      } else {
        own.emplace(port.container_port, port.protocol);
      }
    }
    if (!own.empty() && is_first()) {
      own.emplace(parse_number<int>(sandbox_.pod.metadata.annotation("prometheus.io/port")).value_or(0), "tcp");
    }
    for (const auto* probe : {&container_.startup_probe, &container_.readiness_probe, &container_.liveness_probe}) {
      const Handler::Address* address = *probe ? (*probe)->handler.address() : nullptr;
      if (address != nullptr && !address->is_named) own.emplace(address->port, "tcp");
    }
    for (const auto& [port, protocol] : own) {
      if (port > 0) add("--publish={0}:{1}:{1}/{2}", sandbox_.address, port, protocol);
    }
  }

  void add_limits_and_security() {
    const auto limit = [&](std::string_view resource) { return api::amount_of(container_.limits, resource); };
    // Docker refuses more cores than there are.
    if (limit("cpu") > 0) add("--cpus={:.3f}", std::min<double>(limit("cpu"), std::thread::hardware_concurrency()));
    if (limit("memory") > 0) add("--memory={:.0f}", limit("memory"));
    if (is_docker_ && !sandbox_.gpus.indexes.empty()) add("--gpus=\"device={}\"", join(sandbox_.gpus.indexes, ","));
    for (const std::string& index : is_docker_ ? Strings() : sandbox_.gpus.indexes) {
      add("--device=nvidia.com/gpu={}", index);
    }
    if (container_.privileged) add("--privileged");
    if (container_.run_as_user) add("--user={}", *container_.run_as_user);
    if (container_.tty) add("--tty");
    if (sandbox_.pod.spec.share_process_namespace) add("--init");
    if (!container_.working_dir.empty()) add("--workdir={}", container_.working_dir);
  }

  const PodSandbox& sandbox_;
  const ContainerSpec& container_;
  bool is_docker_;
  fs::path folder_;
  Launch launch_;
};

}  // namespace

std::string qualify_image(const std::string& image) {
  const bool is_id = matches_pattern(image, "^(sha256:)?[0-9a-f]{64}$");
  if (is_id || matches_pattern(image, "^(localhost|[^/]*[.:A-Z][^/]*)/")) return image;
  return (image.contains('/') ? "docker.io/" : "docker.io/library/") + image;
}

Result<Launch> plan_image_run(const PodSandbox& sandbox, const ContainerSpec& container, const StringMap& mounts,
                              const StringMap& variables) {
  return ImageRun(sandbox, container).plan(mounts, variables);
}

}  // namespace davit::standalone
