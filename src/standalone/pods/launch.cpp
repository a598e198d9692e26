#include "standalone/pods/launch.hpp"

#include "api/engine_access.hpp"
#include "standalone/pods/confinement.hpp"
#include "standalone/pods/image_run.hpp"
#include "standalone/pods/pod_files.hpp"
#include "standalone/pods/references.hpp"
#include "standalone/pods/substitution.hpp"
#include "standalone/pods/volumes.hpp"

namespace davit::standalone {
namespace {

// Lines of NAME=VALUE or NAME='VALUE'.
Result<StringMap> read_variable_file(const PodHost& host, const Json& reference) {
  const std::string& path = text_at(reference, "path");
  if (!stays_inside(path)) return fail(Code::invalid, "the path \"{}\" leaves its volume", path);
  const Result<std::string> text = read_file(TRY(prepare_volume(host, text_at(reference, "volumeName"))) / path);
  if (!text) return flag_at(reference, "optional") ? Result<StringMap>() : fail(text.error());
  StringMap variables;
  for (const std::string_view line : split(*text, '\n')) {
    auto [name, value] = cut(trim(line), '=');
    if (value.size() > 1 && value.starts_with('\'') && value.ends_with('\'')) value = value.substr(1, value.size() - 2);
    variables.emplace(name, value);
  }
  return variables;
}

// Empty for an optional value that is absent.
Result<std::optional<std::string>> read_value(const PodHost& host, const Json& source, const Json& container) {
  if (source.contains("fieldRef") || source.contains("resourceFieldRef")) {
    return TRY(read_own_field(host, source, container));
  }
  if (source.size() != 1) return fail(Code::invalid, "valueFrom needs exactly one source");
  const Json& reference = source.front();
  const bool optional = flag_at(reference, "optional");
  const std::string name = text_at_or(reference, "name", text_at(reference, "path"));
  const StringMap entries = TRY(
      source.contains("fileKeyRef")
          ? read_variable_file(host, reference)
          : read_entries(host, source.contains("secretKeyRef") ? kube::secrets : kube::config_maps, name, optional));
  if (const auto entry = entries.find(text_at(reference, "key")); entry != entries.end()) return entry->second;
  if (optional) return std::nullopt;
  return fail(Code::not_found, "{} has no key \"{}\"", name, text_at(reference, "key")).next_step("add it");
}

Result<StringMap> read_variables(const PodHost& host, const Json& container, const StringMap& mounts,
                                 StringMap variables) {
  for (const Json& source : list_at(container, "envFrom")) {
    const bool is_secret = source.contains("secretRef");
    const Json& reference = at(source, is_secret ? "secretRef" : "configMapRef");
    const StringMap entries = TRY(read_entries(host, is_secret ? kube::secrets : kube::config_maps,
                                               text_at(reference, "name"), flag_at(reference, "optional")));
    for (const auto& [key, value] : entries) variables[text_at(source, "prefix") + key] = value;
  }
  for (const Json& variable : list_at(container, "env")) {
    const std::string& name = text_at(variable, "name");
    if (at(variable, "valueFrom").empty()) {
      variables[name] = expand_variables(map_mounts(text_at(variable, "value"), mounts), variables);
      continue;
    }
    const Result<std::optional<std::string>> value = read_value(host, variable["valueFrom"], container);
    if (!value) return fail(value.error()).within("the variable " + name);
    if (*value) variables[name] = **value;
  }
  return variables;
}

// An earlier container may have put a link in the volume.
bool leads_inside(const fs::path& volume, const std::string& inner) {
  std::error_code error;
  const fs::path relative = fs::relative(volume / inner, volume, error);
  return !error && *relative.begin() != "..";
}

Result<StringMap> prepare_mounts(const PodHost& host, const Json& container, bool is_confined) {
  StringMap mounts;
  for (const Json& mount : list_at(container, "volumeMounts")) {
    std::string path = text_at(mount, "mountPath");
    while (path.ends_with('/')) path.pop_back();
    // Programs reach shared memory by its name alone, so plain ones get the machine's own.
    if (path.empty() || (path == "/dev/shm" && !is_confined)) continue;
    fs::path real = TRY(prepare_volume(host, text_at(mount, "name")));
    if (const std::string& inner = text_at(mount, "subPath"); !inner.empty()) {
      if (!stays_inside(inner) || (is_confined && !leads_inside(real, inner))) {
        return fail(Code::invalid, "the subPath \"{}\" leaves its volume", inner);
      }
      TRY(make_sub_path(real, inner));
      real /= inner;
    }
    real = TRY(plain_alias(host.folder(), real));
    mounts[path] = real;
  }
  return mounts;
}

// Inside its own network, a program is reached through every address, and has none of the pod's.
Result<Launch> launch_image(const PodHost& host, const Json& container) {
  PodHost inside = host;
  inside.pod["status"] = {{"podIP", "0.0.0.0"}};
  StringMap given = host.gpus.environment();
  given.erase("CUDA_VISIBLE_DEVICES");
  const StringMap mounts = TRY(prepare_mounts(host, container, true));
  return plan_image_run(host, container, mounts, TRY(read_variables(inside, container, {}, given)));
}

}  // namespace

Strings Launch::removal() const {
  return container.empty() ? Strings() : Strings{command.arguments.front(), "rm", "--force", container};
}

bool Launch::is_running() const {
  if (container.empty()) return true;
  Command inquiry = command;
  inquiry.arguments = {command.arguments.front(), "container", "inspect", "--format={{.State.Running}}", container};
  return trim(run(inquiry, 30s).value_or(Finished()).output) == "true";
}

Command Launch::beside(const Strings& arguments) const {
  Command other = command;
  other.arguments = container.empty() ? Strings() : Strings{command.arguments.front(), "exec", container};
  for (const std::string& argument : arguments) other.arguments.push_back(map_mounts(argument, mounts));
  return other;
}

Result<Launch> prepare_launch(const PodHost& host, const Json& container) {
  const Strings program = strings_at(container, "command");
  // Davit's own helpers need no image: the binary is here.
  if (!host.container_tool.empty() && (program.empty() || program.front() != "davit")) {
    return launch_image(host, container);
  }
  if (program.empty()) {
    return fail(Code::invalid, "it has no command, so it needs a container runtime to run the image {}",
                text_at(container, "image"))
        .next_step("set command to a program on this machine, or start davit up with --runtime podman or docker");
  }
  Launch launch{.mounts = TRY(prepare_mounts(host, container, false))};
  Command& command = launch.command;
  command.environment = TRY(read_variables(host, container, launch.mounts, host.gpus.environment()));
  for (const char* list : {"command", "args"}) {
    for (const std::string& word : strings_at(container, list)) {
      command.arguments.push_back(expand_variables(map_mounts(word, launch.mounts), command.environment));
    }
  }
  keep_to_address(host.address(), command);
  StringMap inherited = current_environment();
  // The gateway knows only the keys that a pod's spec shows.
  for (const char* name : api::engine_key_variables) inherited.erase(name);
  command.environment.merge(inherited);
  // Where an image keeps its program says nothing of where this machine does.
  if (const fs::path named = command.arguments.front();
      named == program.front() && named.is_absolute() && !path_exists(named)) {
    command.arguments.front() = named.filename();
  }

  const fs::path scratch = host.folder() / "work";
  TRY(make_folders(scratch));
  command.working_directory = scratch / map_mounts(text_at(container, "workingDir"), launch.mounts);
  if (!path_exists(command.working_directory)) {
    return fail(Code::not_found, "the workingDir {} does not exist on this machine", text_at(container, "workingDir"))
        .next_step("create it, or remove the field");
  }
  return launch;
}

}  // namespace davit::standalone
