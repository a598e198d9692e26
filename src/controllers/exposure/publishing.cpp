#include "controllers/exposure/publishing.hpp"

#include "api/capture.hpp"
#include "aws/s3.hpp"
#include "base/digest.hpp"
#include "http/identity.hpp"

namespace davit::controllers::exposure {
namespace {

// HyperPod's layout, in which a hash of the endpoint's name stands for the cluster's id.
Result<std::string> object_name(const Visit& visit, const std::string& chain) {
  const ObjectKey& key = visit.key();
  const WallTime created = parse_time(text_at(visit.object, "metadata.creationTimestamp")).value_or(WallTime());
  const WallTime expires = TRY(http::inspect_certificate(chain)).expires;
  return fmt::format("{0}/{1}-{2}-{3}/{2}-certificate-{4}.pem", sha256_hex(key.text()).substr(0, 12), key.ns, key.name,
                     WallClock::to_time_t(created), WallClock::to_time_t(expires));
}

Result<std::string> upload(Visit& visit, const std::string& uri, const std::string& chain) {
  const aws::S3Location place = TRY(aws::S3Location::parse(uri));
  if (!visit.wanted.publish_uri.empty()) TRY(visit.check_grant("buckets", place.bucket));
  const std::string key = place.key_of(TRY(object_name(visit, chain)));
  const Json note{{"bucket", place.bucket}, {"key", key}, {"sha256", sha256_hex(chain)}};
  if (at(visit.names.memo, "published") != note) {
    const auto bucket = TRY(aws::Bucket::locate(place.bucket, visit.stop));
    TRY(bucket->put(key, chain, {{"Content-Type", "application/x-pem-file"}}, visit.stop));
    visit.names.memo["published"] = note;
  }
  return fmt::format("s3://{}/{}", place.bucket, key);
}

}  // namespace

Result<std::string> publish_certificate(Visit& visit) {
  const bool has_one = visit.wanted.wants_certificate && !visit.names.sites.empty();
  const std::string chain = has_one ? visit.names.sites.front().certificate : "";
  const ObjectKey map{visit.key().ns, visit.key().name + "-certificate"};
  TRY(keep_child(visit.client, kube::config_maps, map, visit.object,
                 has_one ? Json{{"data", {{"ca.crt", chain}}}} : Json()));
  const std::string uri =
      visit.wanted.publish_uri.empty() ? environment(api::default_certificate_uri_variable) : visit.wanted.publish_uri;
  if (!has_one || uri.empty()) {
    visit.names.memo.erase("published");
    return "the ConfigMap " + map.name;
  }
  const Result<std::string> uploaded = upload(visit, uri, chain);
  if (!uploaded) return fail(uploaded.error()).within(uri);
  return fmt::format("the ConfigMap {} and {}", map.name, *uploaded);
}

}  // namespace davit::controllers::exposure
