#include "standalone/pods/references.hpp"

#include <unistd.h>

#include <cmath>

#include "base/encoding.hpp"

namespace davit::standalone {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

Result<std::string> read_field(const Json& pod, const std::string& path) {
  if (const auto [map, subscript] = cut(path, '['); subscript.starts_with('\'')) {
    return text_at(member(at(pod, map), cut(subscript.substr(1), '\'').first));
  }
  if (path == "metadata.labels" || path == "metadata.annotations") {
    Strings lines;
    for (const auto& [name, value] : members_at(pod, path)) lines.push_back(fmt::format("{}={}", name, to_text(value)));
    return join(lines, "\n");
  }
  if (path == "spec.nodeName") return host_name();
  if (path == "spec.serviceAccountName") return text_at_or(pod, path, "default");
  if (path == "status.hostIP" || path == "status.hostIPs") return "127.0.0.1";
  if (path == "status.podIP" || path == "status.podIPs") return text_at(pod, "status.podIP");
  if (path == "metadata.name" || path == "metadata.namespace" || path == "metadata.uid") return text_at(pod, path);
  return fail(Code::invalid, "\"{}\" is not a field that fieldRef can name", path);
}

// A limit that is not set is all that the machine has.
double machine_total(const PodHost& host, std::string_view resource) {
  if (resource == "cpu") return static_cast<double>(::sysconf(_SC_NPROCESSORS_ONLN));
  if (resource == "memory") {
    return static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  }
  std::error_code error;
  return resource == "ephemeral-storage" ? static_cast<double>(fs::space(host.folders.root, error).capacity) : 0;
}

Result<std::string> read_resource(const PodHost& host, const Json& reference, const Json& own) {
  const Json& named = find_item(list_at(host.pod, "spec.containers"), "name", text_at(reference, "containerName"));
  const Json& resources = at(named.is_null() ? own : named, "resources");
  const auto [bound, resource] = cut(text_at(reference, "resource"), '.');
  if (bound != "limits" && bound != "requests") {
    return fail(Code::invalid, "\"{}\" is not a resource that resourceFieldRef can name",
                text_at(reference, "resource"));
  }
  const auto limit = as_quantity(member(at(resources, "limits"), resource));
  const auto request = as_quantity(member(at(resources, "requests"), resource));
  const double amount =
      bound == "limits" ? limit.value_or(machine_total(host, resource)) : request.value_or(limit.value_or(0));
  const double divisor = as_quantity(at(reference, "divisor")).value_or(0);
  // Quantities count in thousandths, which keeps 0.3 / 0.001 from rounding up to 301.
  return fmt::format(
      "{:.0f}", std::ceil(std::round(amount * 1000) / std::max(1.0, std::round((divisor > 0 ? divisor : 1) * 1000))));
}

}  // namespace

Result<StringMap> read_entries(const PodHost& host, const kube::Resource& resource, const std::string& name,
                               bool optional) {
  const Result<Json> object = host.client.get(resource, {namespace_of(host.pod), name});
  if (failed_with(object, Code::not_found)) {
    if (optional) return StringMap();
    return fail(Code::not_found, "there is no {} \"{}\"", resource.kind, name)
        .next_step("create it in the namespace {}", namespace_of(host.pod));
  }
  if (!object) return fail(object.error());
  const bool is_secret = resource.kind == kube::secrets.kind;
  StringMap entries = is_secret ? StringMap() : string_map_at(*object, "data");
  for (const auto& [key, encoded] : string_map_at(*object, is_secret ? "data" : "binaryData")) {
    entries[key] = from_base64(encoded).value_or("");
  }
  return entries;
}

Result<std::string> read_own_field(const PodHost& host, const Json& source, const Json& container) {
  if (source.contains("resourceFieldRef")) return read_resource(host, source["resourceFieldRef"], container);
  return read_field(host.pod, text_at(source, "fieldRef.fieldPath"));
}

}  // namespace davit::standalone
