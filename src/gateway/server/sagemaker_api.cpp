#include "gateway/server/sagemaker_api.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_control_body_bytes = size_t{16} << 10;

// One that is asleep is in service, since a request wakes it.
std::string_view status_of(const api::ServedEndpoint& served) {
  const std::string& state = served.description.sagemaker_state;
  if (served.metadata.is_deleting()) return "Deleting";
  if (state == "CreationFailed") return "Failed";
  if (state != "CreationCompleted") return "Creating";
  return served.description.ready_replicas > 0 || served.outage.empty() ? "InService" : "OutOfService";
}

Json summarise(const api::ServedEndpoint& served) {
  const api::Endpoint& endpoint = served.endpoint;
  return {{"EndpointName", endpoint.endpoint_name},
          {"EndpointArn", api::local_arn("endpoint", endpoint.endpoint_name)},
          {"EndpointStatus", status_of(served)},
          {"CreationTime", WallClock::to_time_t(endpoint.created)},
          {"LastModifiedTime", WallClock::to_time_t(served.description.updated.value_or(endpoint.created))}};
}

Json describe_endpoint(const api::ServedEndpoint& served) {
  Json answer = summarise(served);
  const Json variant{{"VariantName", api::only_variant},
                     {"DeployedImages", Json::array({{{"SpecifiedImage", served.description.image}}})},
                     {"CurrentWeight", 1},
                     {"DesiredWeight", 1},
                     {"CurrentInstanceCount", served.description.ready_replicas},
                     {"DesiredInstanceCount", served.description.desired_replicas}};
  answer["EndpointConfigName"] = served.metadata.key.name;
  answer["ProductionVariants"] = Json::array({variant});
  if (status_of(served) == "Failed") answer["FailureReason"] = served.description.message;
  return answer;
}

Json list_tags(const api::ServedEndpoint& served) {
  Json tags = Json::array();
  for (const api::Tag& tag : served.description.tags) tags.push_back({{"Key", tag.name}, {"Value", tag.value}});
  if (const std::string& version = served.endpoint.model_version; !version.empty()) {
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
    const auto stored = table.find_endpoint(named.endpoint->key);
    if (!stored) continue;
    const api::ServedEndpoint& served = *stored;
    if (key != nullptr && !key->grants(served.metadata.key.ns, named.endpoint->model)) continue;
    if (operation == "DescribeEndpoint" && name == text_at(asked, "EndpointName")) {
      return to_text(describe_endpoint(served));
    }
    if (operation == "ListTags" && api::local_arn("endpoint", name) == text_at(asked, "ResourceArn")) {
      return to_text(list_tags(served));
    }
    if (operation == "ListEndpoints" && name.contains(text_at(asked, "NameContains")) &&
        text_at_or(asked, "StatusEquals", status_of(served)) == status_of(served)) {
      listed.push_back(summarise(served));
    }
  }
  if (operation == "ListEndpoints") return to_text({{"Endpoints", listed}});
  // Clients tell a missing endpoint from other faults by these first words.
  return refuse(404, "endpoint_not_found", "Could not find endpoint \"{}\".",
                shorten(text_at_or(asked, "EndpointName", text_at(asked, "ResourceArn")), 200));
}

}  // namespace davit::gateway
