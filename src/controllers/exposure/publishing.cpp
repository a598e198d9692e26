#include "controllers/exposure/publishing.hpp"

#include "api/capture.hpp"
#include "aws/s3.hpp"
#include "base/digest.hpp"
#include "controllers/exposure/certificates.hpp"
#include "http/identity.hpp"

namespace davit::controllers::exposure {
namespace {

// HyperPod's layout, in which a hash of the endpoint's name stands for the cluster's id.
Result<std::string> object_name(const Context& context, const std::string& chain) {
  const ObjectKey& key = context.key();
  const WallTime created = context.config.metadata.creation_timestamp;
  const WallTime expires = TRY(http::inspect_certificate(chain)).expires;
  return fmt::format("{0}/{1}-{2}-{3}/{2}-certificate-{4}.pem", sha256_hex(key.text()).substr(0, 12), key.ns, key.name,
                     WallClock::to_time_t(created), WallClock::to_time_t(expires));
}

Result<std::string> upload(Context& context, const std::string& uri, const std::string& chain) {
  const aws::S3Location place = TRY(aws::S3Location::parse(uri));
  if (!context.wanted.publish_uri.empty()) TRY(context.check_grant("buckets", place.bucket));
  const std::string key = place.key_of(TRY(object_name(context, chain)));
  const api::PublishedCertificate copy{place.bucket, key, sha256_hex(chain)};
  if (context.names.published != copy) {
    const auto bucket = TRY(aws::Bucket::locate(place.bucket, context.stop));
    TRY(bucket->put(key, chain, {{"Content-Type", "application/x-pem-file"}}, context.stop));
    context.names.published = copy;
  }
  return fmt::format("s3://{}/{}", place.bucket, key);
}

}  // namespace

Result<std::string> publish_certificate(Context& context) {
  const bool has_one = context.wanted.wants_certificate && !context.names.certificates.empty();
  const std::string chain = has_one ? context.names.certificates.front().certificate : "";
  const ObjectKey map{context.key().ns, trust_bundle_name(context.key())};
  TRY(ensure_child(context.client, kube::config_maps, map, context.config.metadata,
                   has_one ? Json{{"data", {{"ca.crt", chain}}}} : Json()));
  const std::string uri = context.wanted.publish_uri.empty() ? environment(api::default_certificate_uri_variable)
                                                             : context.wanted.publish_uri;
  if (!has_one || uri.empty()) {
    context.names.published.reset();
    return "the ConfigMap " + map.name;
  }
  const Result<std::string> uploaded = upload(context, uri, chain);
  if (!uploaded) return fail(uploaded.error()).within(uri);
  return fmt::format("the ConfigMap {} and {}", map.name, *uploaded);
}

}  // namespace davit::controllers::exposure
