#include "gateway/telemetry/capture/destination.hpp"

#include "aws/s3.hpp"
#include "base/digest.hpp"
#include "base/uuid7.hpp"

namespace davit::gateway::capture {

Result<Destination> find_destination(const api::Endpoint& endpoint, const Permissions& permissions) {
  const api::Capture& capture = *endpoint.capture;
  std::string uri = capture.uri.empty() ? permissions.default_uri : capture.uri;
  if (uri.empty()) return fail(Code::invalid, "records have nowhere to go").next_step("set dataCapture.s3Uri");
  if (uri.starts_with("s3://")) {
    const aws::S3Location place = TRY(aws::S3Location::parse(uri));
    if (!capture.uri.empty()) TRY(permissions.grants.check(endpoint.key.ns, "buckets", place.bucket));
  } else if (!permissions.allows_folders) {
    return fail(Code::invalid, "{} is a folder, which only `davit up` writes to", uri).next_step("name a bucket");
  }
  while (uri.ends_with('/')) uri.pop_back();

  Destination destination{.endpoint = endpoint.key,
                          .root = fmt::format("{}/{}", uri, sha256_hex(endpoint.key.text()).substr(0, 12)),
                          .endpoint_name = endpoint.endpoint_name.empty() ? endpoint.key.name : endpoint.endpoint_name};
  for (const api::CaptureTier tier : api::tiers) {
    destination.kms_keys[std::to_underlying(tier)] = capture[tier].kms_key;
    if (!capture[tier].kms_key.empty() && !uri.starts_with("s3://")) {
      return fail(Code::invalid, "a folder cannot be encrypted with a kmsKeyId")
          .next_step("remove it, or name a bucket");
    }
  }
  return destination;
}

Json write_destination(const Destination& destination) {
  return {{"namespace", destination.endpoint.ns},
          {"name", destination.endpoint.name},
          {"root", destination.root},
          {"endpointName", destination.endpoint_name},
          {"kmsKeys", destination.kms_keys}};
}

Destination read_destination(const Json& stored) {
  Destination destination{.endpoint = {text_at(stored, "namespace"), text_at(stored, "name")},
                          .root = text_at(stored, "root"),
                          .endpoint_name = text_at(stored, "endpointName")};
  Strings keys = strings_at(stored, "kmsKeys");
  keys.resize(destination.kms_keys.size());
  std::ranges::move(keys, destination.kms_keys.begin());
  return destination;
}

std::string_view folder_of(api::CaptureTier tier) {
  return std::array<std::string_view, api::tiers.size()>{"sme", "alb", "pod"}[std::to_underlying(tier)];
}

std::string object_name(const Destination& destination, api::CaptureTier tier, const std::string& batch_id,
                        std::string_view region) {
  // Such as 2031-04-09T17:05:32.250000000Z.
  const std::string time = format_precise_time(time_of_uuid7(batch_id).value_or(WallTime()));
  const auto part = [&](size_t at, size_t digits = 2) { return time.substr(at, digits); };
  const std::string day = fmt::format("{}/{}/{}", part(0, 4), part(5), part(8));
  if (tier == api::CaptureTier::load_balancer) {
    return fmt::format(
        "alb/AWSLogs/{0}/elasticloadbalancing/{1}/{2}/{0}_elasticloadbalancing_{1}_app.davit_{3}{4}{5}T{6}{7}Z_0.0.0.0_"
        "{8}.log.gz",
        api::local_account, region, day, part(0, 4), part(5), part(8), part(11), part(14), batch_id.substr(24));
  }
  return fmt::format("{}/{}{}/{}/{}/{}-{}-{}-{}.jsonl", folder_of(tier),
                     tier == api::CaptureTier::sagemaker ? destination.endpoint_name + '/' : "", api::only_variant, day,
                     part(11), part(14), part(17), part(20, 3), batch_id);
}

}  // namespace davit::gateway::capture
