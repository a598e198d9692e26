#include "api/object_meta.hpp"

#include <algorithm>
#include <tuple>

namespace davit::api {

ObjectMeta ObjectMeta::read(const Json& object) {
  const Json& metadata = at(object, "metadata");
  const Json& owner = controller_of(object);
  ObjectMeta meta{.api_version = text_at(object, "apiVersion"),
                  .kind = text_at(object, "kind"),
                  .key = key_of(object),
                  .uid = uid_of(object),
                  .resource_version = version_of(object),
                  .generation = integer_at(metadata, "generation"),
                  .labels = string_map_at(metadata, "labels"),
                  .annotations = string_map_at(metadata, "annotations"),
                  .controller = {text_at(owner, "kind"), text_at(owner, "name"), text_at(owner, "uid")},
                  .finalizers = strings_at(metadata, "finalizers"),
                  .creation_timestamp = parse_time(text_at(metadata, "creationTimestamp")).value_or(WallTime()),
                  .deletion_timestamp = parse_time(text_at(metadata, "deletionTimestamp"))};
  meta.annotations.erase(std::string(last_applied_annotation));
  return meta;
}

bool ObjectMeta::has_finalizer(std::string_view name) const { return std::ranges::count(finalizers, name) > 0; }

bool is_older(const ObjectMeta& a, const ObjectMeta& b) {
  return std::tie(a.creation_timestamp, a.key) < std::tie(b.creation_timestamp, b.key);
}

Json reference_to(const ObjectMeta& owner) {
  return {{"apiVersion", owner.api_version},
          {"kind", owner.kind},
          {"name", owner.key.name},
          {"uid", owner.uid},
          {"controller", true},
          {"blockOwnerDeletion", true}};
}

Conditions Conditions::read(const Json& object) {
  const Json::array_t& listed = conditions_of(object);
  Conditions conditions;
  conditions.items.reserve(listed.size());
  for (const Json& item : listed) {
    const std::string& status = text_at(item, "status");
    conditions.items.push_back(
        {.type = text_at(item, "type"),
         .status = status == "True" || status == "False" ? std::optional(status == "True") : std::nullopt,
         .reason = text_at(item, "reason"),
         .message = text_at(item, "message"),
         .last_transition_time = parse_time(text_at(item, "lastTransitionTime")),
         .last_update_time = parse_time(text_at(item, "lastUpdateTime"))});
  }
  return conditions;
}

const StatusCondition& Conditions::get(std::string_view type) const {
  static const StatusCondition none;
  const auto found = std::ranges::find(items, type, &StatusCondition::type);
  return found == items.end() ? none : *found;
}

Json write_condition(const Condition& condition, const Conditions& before, WallTime now) {
  const StatusCondition& earlier = before.get(condition.type);
  const WallTime since = earlier.status == condition.holds ? earlier.last_transition_time.value_or(now) : now;
  return {{"type", condition.type},
          {"status", condition.holds ? "True" : "False"},
          {"reason", condition.reason},
          {"message", condition.message},
          {"lastTransitionTime", format_time(since)}};
}

void merge_conditions(const std::vector<Condition>& conditions, std::int64_t generation, Json& holder, WallTime now) {
  Json::array_t merged = list_at(holder, "conditions");
  const auto before = Conditions::read({{"status", {{"conditions", merged}}}});
  for (const Condition& condition : conditions) {
    Json entry = write_condition(condition, before, now);
    entry["observedGeneration"] = generation;
    const auto own =
        std::ranges::find(merged, condition.type, [](const Json& other) { return text_at(other, "type"); });
    (own == merged.end() ? merged.emplace_back() : *own) = std::move(entry);
  }
  holder["conditions"] = std::move(merged);
}

}  // namespace davit::api
