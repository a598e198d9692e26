#include "api/engine_access.hpp"

#include <algorithm>
#include <ranges>

#include "api/pod.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/pattern.hpp"

namespace davit::api {
namespace {

constexpr int max_indirections = 4;

const Json& engine_container(const Json& pod) {
  static const Json none;
  return list_at(pod, "spec.containers").empty() ? none : list_at(pod, "spec.containers").front();
}

// As one text, so that a shell script counts too.
std::string command_text(const Json& container) {
  return fmt::format("{} {}", join(strings_at(container, "command"), " "), join(strings_at(container, "args"), " "));
}

// `value` is a key, or a variable as Kubernetes or a shell writes it. False if the container may have no such variable.
bool trace_key(const Json& container, std::string value, EngineSecurity& security) {
  for (int step = 0; step < max_indirections; ++step) {
    const std::optional<std::string> name = find_pattern(value, R"(^\$[({]?(\w+)[)}]?$)");
    if (!name && !value.empty()) security.access.key = value;
    if (!name) return !value.empty();
    const Json& variable = find_item(list_at(container, "env"), "name", *name);
    for (const auto& [kind, field] : {std::pair("Secret", "secret"), std::pair("ConfigMap", "configMap")}) {
      const Json& named = at(variable, fmt::format("valueFrom.{}KeyRef", field));
      if (named.is_null()) continue;
      security.key_sources.push_back({kind, text_at(named, "name"), text_at(named, "key")});
      return true;
    }
    if (!variable.is_null()) {
      value = text_at(variable, "value");
      continue;
    }
    for (const Json& whole : std::views::reverse(list_at(container, "envFrom"))) {
      const std::string& prefix = text_at(whole, "prefix");
      if (!name->starts_with(prefix)) continue;
      const bool is_secret = whole.contains("secretRef");
      security.key_sources.push_back({is_secret ? "Secret" : "ConfigMap",
                                      text_at(whole, is_secret ? "secretRef.name" : "configMapRef.name"),
                                      name->substr(prefix.size())});
    }
    break;
  }
  return false;
}

// False if the engine may have none.
bool find_key(const Json& pod, EngineSecurity& security) {
  if (const auto [name, key] = cut(annotation_of(pod, engine_key_annotation), '/'); !name.empty()) {
    security.key_sources.push_back({"Secret", std::string(name), std::string(key.empty() ? "api-key" : key)});
    return true;
  }
  const Json& container = engine_container(pod);
  if (const auto flag = find_pattern(command_text(container), R"(--api[-_]key(?:=|\s+)["']?([^\s"']+))")) {
    return trace_key(container, *flag, security);
  }
  return std::ranges::any_of(
      engine_key_variables, [&](const char* name) { return trace_key(container, fmt::format("${}", name), security); });
}

}  // namespace

// A script may hold the flag and not use it, so a probe that gets answers is the better witness.
bool serves_tls(const Json& pod) {
  if (const std::string& said = annotation_of(pod, engine_tls_annotation); !said.empty()) return said == "true";
  const Json& container = engine_container(pod);
  if (const Json& probe = at(container, "readinessProbe.httpGet"); !probe.is_null()) {
    const Json::array_t& ports = list_at(container, "ports");
    const Json& port = at(probe, "port");
    if (ports.empty() || port == at(ports.front(), "containerPort") || port == at(ports.front(), "name")) {
      return text_at(probe, "scheme") == "HTTPS";
    }
  }
  return matches_pattern(command_text(container), "--ssl[-_]cert-?file") ||
         !find_item(list_at(container, "env"), "name", "LLAMA_ARG_SSL_CERT_FILE").is_null();
}

EngineSecurity EngineSecurity::read(const Json& pod) {
  EngineSecurity security;
  const bool has_key = find_key(pod, security);
  if (!security.key_sources.empty()) {
    security.needs_copy = has_key;
    const Json& status =
        find_item(list_at(pod, "status.containerStatuses"), "name", text_at(engine_container(pod), "name"));
    security.run = fmt::format("{} {}", integer_at(status, "restartCount"), text_at(status, "state.running.startedAt"));
  }
  security.access.is_tls = serves_tls(pod);
  if (security.access.is_tls) security.access.authority = annotation_of(pod, engine_ca_annotation);
  return security;
}

std::string engine_key_name(const ObjectKey& pod) { return "davit-engine-" + sha256_hex(pod.text()).substr(0, 24); }

std::optional<EngineAccess> read_access(const Pod& pod, const Json& copy) {
  EngineAccess access = pod.engine.access;
  if (text_at(copy, "data.uid") == to_base64(pod.metadata.uid)) {
    if (access.key.empty()) access.key = secret_entry(copy, "key");
  } else if (pod.engine.needs_copy) {
    return std::nullopt;
  }
  // It goes into a header.
  access.key = trim(access.key);
  if (!matches_pattern(access.key, "^[ -~]*$")) access.key.clear();
  return access;
}

}  // namespace davit::api
