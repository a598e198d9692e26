#include "api/autoscaling.hpp"

#include <algorithm>

#include "api/annotations.hpp"
#include "base/pattern.hpp"

namespace davit::api {
namespace {

constexpr std::int64_t most_replicas = 100'000;

double number_at(const Json& object, std::string_view field) { return as_quantity(at(object, field)).value_or(0); }

// "NAME=VALUE,NAME=VALUE". A value may be a secret, so no message repeats one.
std::string read_headers(std::string_view text, Trigger& trigger) {
  for (const std::string_view pair : split(text, ',')) {
    const auto [name, value] = cut(trim(pair), '=');
    if (!pair.contains('=') || !matches_pattern(name, "^[-\\w]+$") || !matches_pattern(value, "^[ -~]*$")) {
      return "customHeaders is not a list like NAME=VALUE,NAME=VALUE";
    }
    trigger.headers.emplace_back(name, value);
  }
  return {};
}

std::string read_prometheus(const Json& given, Trigger& trigger) {
  trigger.address = trim(text_at(given, "serverAddress"));
  trigger.query = trim(text_at(given, "query"));
  while (trigger.address.ends_with('/')) trigger.address.pop_back();
  if (trigger.address.empty() || trigger.query.empty()) return "it needs serverAddress and query";
  // Grants are patterns over this text, which must so mean only what it seems to.
  if (!matches_pattern(trigger.address, R"(^https?://[-\w.:\[\]]+(/[-\w~][-\w.~]*)*$)")) {
    return "serverAddress is not a plain URL";
  }
  return read_headers(text_at(given, "customHeaders"), trigger);
}

std::string read_cloudwatch(const Json& given, Trigger& trigger) {
  const std::int64_t period = integer_at(given, "metricCollectionPeriod", 300);
  const std::int64_t window = integer_at(given, "metricCollectionStartTime", 300);
  trigger.metric = text_at(given, "metricName");
  trigger.statistic = text_at_or(given, "metricStat", "Average");
  trigger.period = period * 1s;
  trigger.window = std::max(window, period) * 1s;
  trigger.when_empty = number_at(given, "minValue");
  for (const Json& dimension : list_at(given, "dimensions")) {
    trigger.dimensions[text_at(dimension, "name")] = text_at(dimension, "value");
  }
  if (trigger.ns.empty() || trigger.metric.empty()) return "it needs namespace and metricName";
  if (!matches_pattern(trigger.statistic, "^(Average|Sum|Minimum|Maximum|SampleCount)$")) {
    return "metricStat is not Average, Sum, Minimum, Maximum or SampleCount";
  }
  const bool is_period = period == 1 || period == 5 || period == 10 || period == 30 || (period > 0 && period % 60 == 0);
  return is_period ? "" : "metricCollectionPeriod is not 1, 5, 10, 30 or a multiple of 60";
}

void read_triggers(const Json& spec, const std::string& field, Trigger::Source source, std::vector<Trigger>& triggers) {
  Json::array_t listed = list_at(spec, field + "List");
  if (listed.empty() && at(spec, field).is_object()) listed.push_back(at(spec, field));
  for (size_t i = 0; i < listed.size(); ++i) {
    const Json& given = listed[i];
    Trigger trigger{.source = source,
                    .name = text_at_or(given, "name", listed.size() == 1 ? field : fmt::format("{}List[{}]", field, i)),
                    .target = number_at(given, "targetValue"),
                    .activation = number_at(given, "activationTargetValue"),
                    .is_average = text_at(given, "metricType") != "Value",
                    .is_cached = flag_at(given, "useCachedMetrics", true),
                    .ns = text_at(given, "namespace")};
    trigger.problem =
        source == Trigger::Source::prometheus ? read_prometheus(given, trigger) : read_cloudwatch(given, trigger);
    if (trigger.problem.empty() && trigger.target <= 0) trigger.problem = "it needs a targetValue above 0";
    triggers.push_back(std::move(trigger));
  }
}

}  // namespace

std::string autoscaling_heading(Role role) { return role == Role::both ? "" : fmt::format("{}: ", name_of_role(role)); }

bool is_autoscaled(const Condition& autoscaling, Role role) {
  const bool has_prefill = autoscaling.message.starts_with(autoscaling_heading(Role::prefill));
  if (role == Role::prefill) return has_prefill;
  return !has_prefill || autoscaling.message.contains('\n' + autoscaling_heading(Role::decode));
}

AutoScaling read_auto_scaling(const Json& spec) {
  const auto count = [&](std::string_view field, int fallback) {
    return static_cast<int>(std::clamp<std::int64_t>(integer_at(spec, field, fallback), 0, most_replicas));
  };
  const auto seconds = [&](std::string_view field, int fallback) {
    return std::clamp<std::int64_t>(integer_at(spec, field, fallback), 0, INT32_MAX) * 1s;
  };
  AutoScaling scaling{.min_replicas = std::min(count("minReplicaCount", 1), count("maxReplicaCount", 5)),
                      .max_replicas = count("maxReplicaCount", 5),
                      .polling = std::max<Duration>(seconds("pollingInterval", 30), 1s),
                      .cooldown = seconds("cooldownPeriod", 300),
                      .initial_cooldown = seconds("initialCooldownPeriod", 300),
                      .up_delay = seconds("scaleUpStabilizationTime", 0),
                      .down_delay = seconds("scaleDownStabilizationTime", 300)};
  read_triggers(spec, "prometheusTrigger", Trigger::Source::prometheus, scaling.triggers);
  read_triggers(spec, "cloudWatchTrigger", Trigger::Source::cloudwatch, scaling.triggers);
  return scaling;
}

Result<ScalingSettings> read_scaling_settings(const Json& object) {
  ScalingSettings settings;
  settings.first_token_target = TRY(read_duration_annotation(object, ttft_annotation, settings.first_token_target));
  settings.token_gap_target = TRY(read_duration_annotation(object, token_gap_annotation, settings.token_gap_target));
  settings.idle_timeout = TRY(read_duration_annotation(object, idle_annotation, settings.idle_timeout));
  settings.down_delay = TRY(read_duration_annotation(object, down_delay_annotation, settings.down_delay));
  if (settings.first_token_target < 1ms) return fail(Code::invalid, "{} must be at least 1ms", ttft_annotation);
  if (settings.token_gap_target < 1ms) return fail(Code::invalid, "{} must be at least 1ms", token_gap_annotation);
  const std::string& text = annotation_of(object, priority_annotation);
  const std::optional<int> priority = text.empty() ? 0 : parse_number<int>(trim(text));
  if (!priority) {
    return fail(Code::invalid, "{} holds \"{}\"", priority_annotation, shorten(text, 80))
        .next_step("write a whole number");
  }
  settings.priority = *priority;
  return settings;
}

std::string ScaleTargetRef::identity() const {
  return fmt::format("{}/{}/{}", key.ns, kind == "InferenceEndpointConfig" ? "Deployment" : kind, key.name);
}

void check_variant(const Json& object, Problems& problems) {
  if (integer_at(object, "spec.minReplicas", 1) > integer_at(object, "spec.maxReplicas", 2)) {
    problems.push_back({"spec", "minReplicas is above maxReplicas; raise the maximum"});
  }
  if (const auto settings = read_scaling_settings(object); !settings) {
    problems.push_back({"metadata.annotations", settings.error().text()});
  }
}

}  // namespace davit::api
