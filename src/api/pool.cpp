#include "api/pool.hpp"

#include <algorithm>
#include <set>

#include "api/annotations.hpp"
#include "api/validation.hpp"
#include "base/pattern.hpp"

namespace davit::api {
namespace {

// vLLM's.
constexpr std::uint16_t default_port = 8000;
constexpr std::array strategies{"prefixaware", "kvaware",     "session",
                                "roundrobin",  "round_robin", "least_outstanding_requests"};

InferencePool::Form form_of(const Json& object) {
  if (cut(text_at(object, "apiVersion"), '/').first == pool_group) return InferencePool::Form::v1;
  return at(object, "spec.selector").is_null() ? InferencePool::Form::server_pool : InferencePool::Form::alpha;
}

std::optional<PickerReference> read_picker(const Json& spec) {
  const Json& reference = at(spec, spec.contains("endpointPickerRef") ? "endpointPickerRef" : "extensionRef");
  if (reference.is_null()) return std::nullopt;
  const std::int64_t port = integer_at(reference, "port.number",
                                       integer_at(reference, "portNumber", integer_at(reference, "targetPortNumber")));
  return PickerReference{text_at(reference, "group"), text_at_or(reference, "kind", "Service"),
                         text_at(reference, "name"), port, text_at(reference, "failureMode") == "FailOpen"};
}

Result<> read_annotations(const Json& object, InferencePool& pool) {
  pool.routing = TRY(read_routing_annotations(object));
  pool.routing.strategy =
      text_at_or(member(at(object, "metadata.annotations"), strategy_annotation), "", strategies.front());
  if (std::ranges::find(strategies, pool.routing.strategy) == strategies.end()) {
    return fail(Code::invalid, "{} holds \"{}\"", strategy_annotation, shorten(pool.routing.strategy, 80))
        .next_step("use one of {}", join({strategies.begin(), strategies.end()}, ", "));
  }
  if (const std::string& text = annotation_of(object, threshold_annotation); !text.empty()) {
    pool.split.threshold = parse_number<std::uint32_t>(trim(text));
    if (!pool.split.threshold) {
      return fail(Code::invalid, "{} holds \"{}\"", threshold_annotation, shorten(text, 80))
          .next_step("write a number of tokens");
    }
  }
  pool.metrics.port = TRY(read_port_annotation(object, metrics_port_annotation, 0));
  if (const std::string& path = annotation_of(object, metrics_path_annotation); !path.empty()) pool.metrics.path = path;
  if (matches_pattern(pool.metrics.path, "^/[!-~]*$")) return {};
  return fail(Code::invalid, "{} is not a path", metrics_path_annotation).next_step("write one like /metrics");
}

std::optional<Condition> find_fault(const Json& object, InferencePool& pool) {
  const Json& spec = at(object, "spec");
  const auto fault = [](std::string reason, std::string message) {
    return Condition{.reason = std::move(reason), .message = std::move(message)};
  };
  if (const Result<> read = read_annotations(object, pool); !read) {
    return fault("InvalidAnnotation", read.error().text());
  }

  const std::string_view field =
      std::array{"modelServerSelector", "selector", "selector.matchLabels"}[std::to_underlying(pool.form)];
  pool.selector = string_map_at(spec, field);
  if (pool.selector.empty()) {
    return fault("EmptySelector",
                 fmt::format("spec.{} is empty, so it selects no pods; give the labels of the model servers", field));
  }
  for (const auto& [key, value] : pool.selector) {
    if (is_qualified_name(key) && is_label_value(value)) continue;
    return fault("InvalidSelector", fmt::format("spec.{} holds \"{}: {}\", which no pod can have as a label", field,
                                                shorten(key, 80), shorten(value, 80)));
  }

  std::vector<std::int64_t> ports;
  for (const Json& port : list_at(spec, "targetPorts")) ports.push_back(integer_at(port, "number"));
  if (const auto only = integer_at(spec, "targetPortNumber", integer_at(spec, "targetPort")); only != 0) ports = {only};
  for (const std::int64_t port : ports) {
    if (port < 1 || port > UINT16_MAX) {
      return fault("InvalidPort", fmt::format("the target port {} is not from 1 to 65535", port));
    }
    pool.ports.push_back(static_cast<std::uint16_t>(port));
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::uint16_t> InferencePool::ports_of(const Pod& pod) const {
  if (!ports.empty()) return ports;
  const std::vector<Container>& containers = pod.spec.containers;
  if (containers.empty() || containers.front().ports.empty()) return {default_port};
  return {containers.front().ports.front().container_port};
}

InferencePool InferencePool::read(const Json& object) {
  InferencePool pool{.metadata = ObjectMeta::read(object),
                     .form = form_of(object),
                     .group = std::string(cut(text_at(object, "apiVersion"), '/').first),
                     .picker = read_picker(at(object, "spec")),
                     .speaks_h2c = text_at(object, "spec.appProtocol") == "kubernetes.io/h2c",
                     .metrics = {.path = "/metrics"},
                     .object = object};
  pool.fault = find_fault(object, pool);
  if (pool.fault) pool.selector.clear();
  return pool;
}

void check_pool(const Json& object, Problems& problems) {
  const Json& spec = at(object, "spec");
  const auto require = [&](bool holds, std::string path, std::string message) {
    if (!holds) problems.push_back({std::move(path), std::move(message)});
  };
  const InferencePool pool = InferencePool::read(object);
  if (pool.fault && pool.fault->reason == "InvalidAnnotation") {
    problems.push_back({"metadata.annotations", pool.fault->message});
  }

  if (pool.form != InferencePool::Form::v1) {
    const bool is_released = spec.contains("selector") || spec.contains("targetPortNumber");
    require(!is_released || (!spec.contains("modelServerSelector") && !spec.contains("targetPort")), "spec",
            "give modelServerSelector and targetPort, or selector and targetPortNumber, and no mix of them");
    require(spec.contains("selector") == spec.contains("targetPortNumber"), "spec",
            "selector and targetPortNumber go together; add the one that is missing");
    return;
  }
  std::set<std::int64_t> numbers;
  for (const Json& port : list_at(spec, "targetPorts")) numbers.insert(integer_at(port, "number"));
  require(numbers.size() == list_at(spec, "targetPorts").size(), "spec.targetPorts",
          "a port is given twice; remove one");
  const size_t labels = members_at(spec, "selector.matchLabels").size();
  require(!at(spec, "selector.matchLabels").is_object() || (labels >= 1 && labels <= 64), "spec.selector.matchLabels",
          "give from 1 to 64 labels");
  require(!pool.picker || pool.picker->kind != "Service" || pool.picker->port != 0, "spec.endpointPickerRef",
          "a Service needs a port; add port.number, which is usually 9002");
}

}  // namespace davit::api
