#include "standalone/pods/references.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/encoding.hpp"

namespace davit::standalone {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

Result<std::string> read_field(const PodSandbox& sandbox, const std::string& path) {
  const api::ObjectMeta& metadata = sandbox.pod.metadata;
  const auto [field, subscript] = cut(path, '[');
  const bool is_map = field == "metadata.labels" || field == "metadata.annotations";
  const StringMap& map = field == "metadata.labels" ? metadata.labels : metadata.annotations;
  if (subscript.starts_with('\'')) return is_map ? value_of(map, cut(subscript.substr(1), '\'').first) : "";
  if (is_map && field == path) {
    Strings lines;
    for (const auto& [name, value] : map) lines.push_back(fmt::format("{}={}", name, to_text(value)));
    return join(lines, "\n");
  }
  if (path == "metadata.name") return metadata.key.name;
  if (path == "metadata.namespace") return metadata.key.ns;
  if (path == "metadata.uid") return metadata.uid;
  if (path == "spec.nodeName") return host_name();
  if (path == "spec.serviceAccountName") return sandbox.pod.spec.service_account_name;
  if (path == "status.hostIP" || path == "status.hostIPs") return "127.0.0.1";
  if (path == "status.podIP" || path == "status.podIPs") return sandbox.address;
  return fail(Code::invalid, "\"{}\" is not a field that fieldRef can name", path);
}

// A limit that is not set is all that the machine has.
double machine_total(const PodSandbox& sandbox, std::string_view resource) {
  if (resource == "cpu") return static_cast<double>(::sysconf(_SC_NPROCESSORS_ONLN));
  if (resource == "memory") {
    return static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  }
  std::error_code error;
  return resource == "ephemeral-storage" ? static_cast<double>(fs::space(sandbox.folders.root, error).capacity) : 0;
}

std::optional<double> find_amount(const api::ResourceList& amounts, std::string_view resource) {
  const auto found = amounts.find(resource);
  return found == amounts.end() ? std::nullopt : std::optional(found->second);
}

Result<std::string> read_resource(const PodSandbox& sandbox, const ResourceFieldRef& reference,
                                  const ContainerSpec* container) {
  const auto [bound, resource] = cut(reference.resource, '.');
  if (bound != "limits" && bound != "requests") {
    return fail(Code::invalid, "\"{}\" is not a resource that resourceFieldRef can name", reference.resource);
  }
  const std::vector<ContainerSpec>& containers = sandbox.pod.spec.containers;
  const auto named = std::ranges::find(containers, reference.container_name, &ContainerSpec::name);
  if (named != containers.end()) container = &*named;

  const auto limit = container == nullptr ? std::nullopt : find_amount(container->limits, resource);
  const auto request = container == nullptr ? std::nullopt : find_amount(container->requests, resource);
  const double amount =
      bound == "limits" ? limit.value_or(machine_total(sandbox, resource)) : request.value_or(limit.value_or(0));
  // Quantities count in thousandths, which keeps 0.3 / 0.001 from rounding up to 301.
  return fmt::format("{:.0f}",
                     std::ceil(std::round(amount * 1000) / std::max(1.0, std::round(reference.divisor * 1000))));
}

}  // namespace

Result<StringMap> read_entries(const PodSandbox& sandbox, const DataRef& source) {
  const kube::Resource& resource = source.is_secret ? kube::secrets : kube::config_maps;
  const std::string& ns = sandbox.pod.metadata.key.ns;
  const Result<Json> object = sandbox.client.get(resource, {ns, source.name});
  if (failed_with(object, Code::not_found)) {
    if (source.optional) return StringMap();
    return fail(Code::not_found, "there is no {} \"{}\"", resource.kind, source.name)
        .next_step("create it in the namespace {}", ns);
  }
  if (!object) return fail(object.error());
  StringMap entries = source.is_secret ? StringMap() : string_map_at(*object, "data");
  for (const auto& [key, encoded] : string_map_at(*object, source.is_secret ? "data" : "binaryData")) {
    entries[key] = from_base64(encoded).value_or("");
  }
  return entries;
}

Result<std::string> read_downward_value(const PodSandbox& sandbox, const DownwardRef& reference,
                                        const ContainerSpec* container) {
  if (const auto* field = std::get_if<FieldRef>(&reference)) return read_field(sandbox, field->path);
  return read_resource(sandbox, std::get<ResourceFieldRef>(reference), container);
}

}  // namespace davit::standalone
