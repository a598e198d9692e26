// The metadata and the conditions that every typed view of a Kubernetes object has.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/object.hpp"

namespace davit::api {

struct OwnerReference {
  std::string kind;
  std::string name;
  std::string uid;

  bool operator==(const OwnerReference&) const = default;
};

struct ObjectMeta {
  std::string api_version;
  std::string kind;
  ObjectKey key;
  std::string uid;
  std::string resource_version;
  std::int64_t generation = 0;
  StringMap labels;
  // Without kubectl's copy of the manifest.
  StringMap annotations;
  // Its fields are empty if no owner is the controller.
  OwnerReference controller;
  Strings finalizers;
  WallTime creation_timestamp;
  std::optional<WallTime> deletion_timestamp;

  // Takes the whole object.
  static ObjectMeta read(const Json& object);

  // Both are empty if there is none.
  [[nodiscard]] const std::string& label(std::string_view name) const { return value_of(labels, name); }
  [[nodiscard]] const std::string& annotation(std::string_view name) const { return value_of(annotations, name); }
  [[nodiscard]] bool is_deleting() const { return deletion_timestamp.has_value(); }
  [[nodiscard]] bool has_finalizer(std::string_view name) const;

  bool operator==(const ObjectMeta&) const = default;
};

// Orders by creation. Timestamps are whole seconds, so keys settle ties the same way everywhere.
bool is_older(const ObjectMeta& a, const ObjectMeta& b);
// An entry for ownerReferences that makes `owner` the controller.
Json reference_to(const ObjectMeta& owner);

// A condition as it stands in an object's status.
struct StatusCondition {
  std::string type;
  // Empty for "Unknown".
  std::optional<bool> status;
  std::string reason;
  std::string message;
  std::optional<WallTime> last_transition_time;
  std::optional<WallTime> last_update_time;

  [[nodiscard]] Condition condition() const { return {type, status == true, reason, message}; }

  bool operator==(const StatusCondition&) const = default;
};

struct Conditions {
  std::vector<StatusCondition> items;

  // Takes the whole object.
  static Conditions read(const Json& object);

  // One with no type if there is none.
  [[nodiscard]] const StatusCondition& get(std::string_view type) const;
  [[nodiscard]] bool has(std::string_view type) const { return !get(type).type.empty(); }
  [[nodiscard]] bool is_true(std::string_view type) const { return get(type).status == true; }
  [[nodiscard]] bool is_false(std::string_view type) const { return get(type).status == false; }

  bool operator==(const Conditions&) const = default;
};

// The entry for a status. Its transition time is kept while the condition's truth stays the same as `before`.
Json write_condition(const Condition& condition, const Conditions& before, WallTime now);
// Replaces the conditions of these types in `holder`, and keeps the rest.
void merge_conditions(const std::vector<Condition>& conditions, std::int64_t generation, Json& holder, WallTime now);

}  // namespace davit::api
