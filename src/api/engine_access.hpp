// How an engine wants to be called, as its pod tells: over TLS or not, and with which key. A gateway may read no
// tenant's Secrets, so the operator copies a key that is in one to Davit's own namespace.
#pragma once

#include <array>

#include "base/object.hpp"

namespace davit::api {

// On a pod, for what its command line and variables do not show.
inline constexpr std::string_view engine_tls_annotation = "davit.dev/engine-tls";
inline constexpr std::string_view engine_ca_annotation = "davit.dev/engine-ca";
inline constexpr std::string_view engine_key_annotation = "davit.dev/engine-key";
// Where engines read their keys from, unless a flag gives one.
inline constexpr std::array engine_key_variables{"VLLM_API_KEY", "LLAMA_API_KEY"};
// On the copies. Each has the entries "pod", "uid", "run" and "key".
inline constexpr std::string_view engine_key_label = "davit.dev/engine-key";

struct EngineAccess {
  bool is_tls = false;
  // In PEM; empty if none was given.
  std::string authority;
  std::string key;

  bool operator==(const EngineAccess&) const = default;
};

// What a pod tells of its engine's TLS and key.
struct EngineSecurity {
  struct KeySource {
    // "Secret" or "ConfigMap".
    std::string kind;
    std::string name;
    std::string key;
  };

  // Its key is empty unless the pod spells it out.
  EngineAccess access;
  // Where else the key may be. The first that exists counts.
  std::vector<KeySource> key_sources;
  // Whether one of those is sure to hold it.
  bool needs_copy = false;
  // Tells one run of the container from the next, since each reads its variables anew. Empty without sources.
  std::string run;

  static EngineSecurity read(const Json& pod);
};

// Whether the engine of a pod, or of a template, serves TLS.
bool serves_tls(const Json& pod);

struct Pod;

// Of the Secret in Davit's namespace that has the copy of a pod's key.
std::string engine_key_name(const ObjectKey& pod);
// `copy` is that Secret, or null. Empty if the engine has a key that is yet to be copied.
std::optional<EngineAccess> read_access(const Pod& pod, const Json& copy);

}  // namespace davit::api
