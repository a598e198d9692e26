#include "api/pool_policy.hpp"

#include <algorithm>

#include "api/pool.hpp"

namespace davit::api {
namespace {

std::vector<RewriteRule::Target> read_targets(const Json::array_t& targets, std::string_view name_field) {
  std::vector<RewriteRule::Target> read;
  for (const Json& target : targets) {
    const std::int64_t weight = std::clamp<std::int64_t>(integer_at(target, "weight", 1), 0, INT32_MAX);
    read.push_back({text_at(target, name_field), static_cast<std::uint64_t>(weight)});
  }
  return read;
}

}  // namespace

PoolPolicy PoolPolicy::read(const Json& object) {
  const Json& spec = at(object, "spec");
  const std::string& kind = text_at(object, "kind");
  PoolPolicy policy{
      .metadata = ObjectMeta::read(object),
      .pool_group = text_at_or(spec, "poolRef.group", kind == "InferenceModel" ? old_pool_group : api::pool_group),
      .pool_name = text_at(spec, "poolRef.name"),
      .object = object};
  if (text_at_or(spec, "poolRef.kind", "InferencePool") == "InferencePool") {
    policy.pool = {namespace_of(object), policy.pool_name};
  }
  if (kind == "InferenceObjective") {
    policy.objective = name_of(object);
    policy.priority =
        static_cast<std::int32_t>(std::clamp<std::int64_t>(integer_at(spec, "priority"), -INT32_MAX, INT32_MAX));
  }
  if (kind == "InferenceModel") {
    const std::string& criticality = text_at(spec, "criticality");
    policy.model = text_at(spec, "modelName");
    policy.priority = int{criticality == "Critical"} - int{criticality == "Sheddable"};
    policy.rules.push_back({{policy.model}, read_targets(list_at(spec, "targetModels"), "name")});
  }
  for (const Json& given : list_at(spec, "rules")) {
    RewriteRule rule{.targets = read_targets(list_at(given, "targets"), "modelRewrite")};
    for (const Json& match : list_at(given, "matches")) rule.models.push_back(text_at(match, "model.value"));
    policy.rules.push_back(std::move(rule));
  }
  return policy;
}

}  // namespace davit::api
