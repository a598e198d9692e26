// What all Kubernetes objects have in common: a name, owners and conditions.
#pragma once

#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "base/json.hpp"

namespace davit {

// Names one object of some kind.
struct ObjectKey {
  // Empty for a kind that has no namespaces.
  std::string ns;
  std::string name;

  // "namespace/name"
  [[nodiscard]] std::string text() const { return ns.empty() ? name : ns + '/' + name; }
  auto operator<=>(const ObjectKey&) const = default;
};

inline const std::string& name_of(const Json& object) { return text_at(object, "metadata.name"); }
inline const std::string& namespace_of(const Json& object) { return text_at(object, "metadata.namespace"); }
inline const std::string& uid_of(const Json& object) { return text_at(object, "metadata.uid"); }
inline const std::string& version_of(const Json& object) { return text_at(object, "metadata.resourceVersion"); }
inline ObjectKey key_of(const Json& object) { return {namespace_of(object), name_of(object)}; }
inline bool is_deleting(const Json& object) { return at(object, "metadata.deletionTimestamp").is_string(); }

const std::string& label_of(const Json& object, std::string_view name);
const std::string& annotation_of(const Json& object, std::string_view name);
// Decoded; empty if the Secret lacks it, or it is not base64.
std::string secret_entry(const Json& secret, std::string_view name);
// Orders by creation. Timestamps are whole seconds, so keys settle ties the same way everywhere.
bool is_older(const Json& a, const Json& b);

inline constexpr std::string_view last_applied_annotation = "kubectl.kubernetes.io/last-applied-configuration";
// Removes kubectl's copy of the manifest, which doubles the memory that an object takes.
void drop_last_applied(Json& object);

// The entry of ownerReferences that names the controller; null if there is none.
const Json& controller_of(const Json& object);

struct Condition {
  std::string type;
  bool holds = false;
  std::string reason;
  std::string message;

  bool operator==(const Condition&) const = default;
};

// Those of status.conditions. A kind that has an entry for each gateway instead gives those of Davit's first entry.
const Json::array_t& conditions_of(const Json& object);
inline constexpr std::string_view own_parent_group = "davit.dev";
inline constexpr std::string_view own_controller_name = "davit.dev/gateway";
// Whether Davit wrote this entry of a list of parents.
bool is_own_parent(const Json& entry);
// One of them; null if there is none of that type.
const Json& condition_of(const Json& object, std::string_view type);
bool condition_holds(const Json& object, std::string_view type);

}  // namespace davit
