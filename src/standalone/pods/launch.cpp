#include "standalone/pods/launch.hpp"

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

Result<StringMap> read_variables(const PodHost& host, const Json& container, const StringMap& mounts) {
  StringMap variables = host.gpus.environment();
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

Result<StringMap> prepare_mounts(const PodHost& host, const Json& container) {
  StringMap mounts;
  for (const Json& mount : list_at(container, "volumeMounts")) {
    std::string path = text_at(mount, "mountPath");
    while (path.ends_with('/')) path.pop_back();
    // Programs reach shared memory by its name alone, so they get the machine's own.
    if (path.empty() || path == "/dev/shm") continue;
    fs::path real = TRY(prepare_volume(host, text_at(mount, "name")));
    if (const std::string& inner = text_at(mount, "subPath"); !inner.empty()) {
      if (!stays_inside(inner)) return fail(Code::invalid, "the subPath \"{}\" leaves its volume", inner);
      real /= inner;
      if (!path_exists(real)) TRY(make_folders(real));
    }
    real = TRY(plain_alias(host, real));
    mounts[path] = real;
  }
  return mounts;
}

}  // namespace

Command Launch::beside(const Strings& arguments) const {
  Command other = command;
  other.arguments.clear();
  for (const std::string& argument : arguments) other.arguments.push_back(map_mounts(argument, mounts));
  return other;
}

Result<Launch> prepare_launch(const PodHost& host, const Json& container) {
  if (list_at(container, "command").empty()) {
    return fail(Code::invalid, "it has no command, so it needs a container runtime to run the image {}",
                text_at(container, "image"))
        .next_step("set command to a program on this machine, or apply the manifest to a cluster");
  }
  Launch launch{.mounts = TRY(prepare_mounts(host, container))};
  Command& command = launch.command;
  command.environment = TRY(read_variables(host, container, launch.mounts));
  for (const char* list : {"command", "args"}) {
    for (const std::string& word : strings_at(container, list)) {
      command.arguments.push_back(expand_variables(map_mounts(word, launch.mounts), command.environment));
    }
  }
  command.environment.merge(current_environment());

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
