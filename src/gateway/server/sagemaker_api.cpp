#include "gateway/server/sagemaker_api.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_control_body_bytes = size_t{16} << 10;

// One that is asleep is in service, since a request wakes it.
std::string_view status_of(const Json& object) {
  const std::string& state = text_at(object, "status.endpoints.sagemaker.state");
  if (is_deleting(object)) return "Deleting";
  if (state == "CreationFailed") return "Failed";
  if (state != "CreationCompleted") return "Creating";
  const bool has_replicas = integer_at(object, "status.deploymentStatus.status.readyReplicas") > 0;
  return has_replicas || api::outage_of(object).empty() ? "InService" : "OutOfService";
}

Json summarise(const Json& object) {
  const api::Endpoint endpoint = api::read_endpoint(object);
  const WallTime changed =
      parse_time(text_at(object, "status.deploymentStatus.lastUpdated")).value_or(endpoint.created);
  return {{"EndpointName", endpoint.endpoint_name},
          {"EndpointArn", api::local_arn("endpoint", endpoint.endpoint_name)},
          {"EndpointStatus", status_of(object)},
          {"CreationTime", WallClock::to_time_t(endpoint.created)},
          {"LastModifiedTime", WallClock::to_time_t(changed)}};
}

Json describe_endpoint(const Json& object) {
  Json description = summarise(object);
  const Json variant{{"VariantName", api::only_variant},
                     {"DeployedImages", Json::array({{{"SpecifiedImage", text_at(object, "spec.worker.image")}}})},
                     {"CurrentWeight", 1},
                     {"DesiredWeight", 1},
                     {"CurrentInstanceCount", integer_at(object, "status.deploymentStatus.status.readyReplicas")},
                     {"DesiredInstanceCount", integer_at(object, "status.replicas")}};
  description["EndpointConfigName"] = name_of(object);
  description["ProductionVariants"] = Json::array({variant});
  if (status_of(object) == "Failed") description["FailureReason"] = text_at(object, "status.deploymentStatus.message");
  return description;
}

Json list_tags(const Json& object) {
  Json tags = Json::array();
  for (const Json& tag : list_at(object, "spec.tags")) {
    tags.push_back({{"Key", text_at(tag, "name")}, {"Value", text_at(tag, "value")}});
  }
  if (const std::string& version = text_at(object, "spec.modelVersion"); !version.empty()) {
    tags.push_back({{"Key", "davit.dev/model-version"}, {"Value", version}});
  }
  return {{"Tags", tags}};
}

}  // namespace

HttpResult<std::string> answer_sagemaker_call(std::string_view target, std::string_view body, const RouteTable& table,
                                              const ApiKey* key) {
  const auto [service, operation] = cut(target, '.');
  if (service != "SageMaker" ||
      (operation != "DescribeEndpoint" && operation != "ListEndpoints" && operation != "ListTags")) {
    return refuse(400, "unknown_operation",
                  "Davit answers only DescribeEndpoint, ListEndpoints and ListTags; endpoints are made from manifests");
  }
  const Json asked = body.size() > max_control_body_bytes ? Json() : parse_json(body).value_or(Json());
  if (!asked.is_object()) return refuse(400, "invalid_json", "the body is not a JSON object of at most 16 KiB");

  Json listed = Json::array();
  for (const auto& [name, named] : table.by_endpoint_name) {
    const std::shared_ptr<const Json> stored = table.find_endpoint(named.endpoint->key);
    if (!stored) continue;
    const Json& object = *stored;
    if (key != nullptr && !key->grants(namespace_of(object), named.endpoint->model)) continue;
    if (operation == "DescribeEndpoint" && name == text_at(asked, "EndpointName"))
      return to_text(describe_endpoint(object));
    if (operation == "ListTags" && api::local_arn("endpoint", name) == text_at(asked, "ResourceArn")) {
      return to_text(list_tags(object));
    }
    if (operation == "ListEndpoints" && name.contains(text_at(asked, "NameContains")) &&
        text_at_or(asked, "StatusEquals", status_of(object)) == status_of(object)) {
      listed.push_back(summarise(object));
    }
  }
  if (operation == "ListEndpoints") return to_text({{"Endpoints", listed}});
  // Clients tell a missing endpoint from other faults by these first words.
  return refuse(404, "endpoint_not_found", "Could not find endpoint \"{}\".",
                shorten(text_at_or(asked, "EndpointName", text_at(asked, "ResourceArn")), 200));
}

}  // namespace davit::gateway
