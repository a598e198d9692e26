#include "aws/client.hpp"

#include "aws/refusal.hpp"
#include "base/process.hpp"

namespace davit::aws {
namespace {

http::ClientOptions transport_options(const Settings& settings) {
  const std::string bundle = settings.variable("AWS_CA_BUNDLE");
  return {.authority = bundle.empty() ? "" : read_file(bundle).value_or("")};
}

}  // namespace

Client::Client(std::string service)
    : service_(std::move(service)),
      settings_(Settings::load(current_environment())),
      transport_(transport_options(settings_)),
      credentials_(settings_) {}

Result<http::Response> Client::send(http::Request request, const std::string& region) const {
  const Credentials credentials = TRY(credentials_.get(WallClock::now(), request.stop));
  TRY(sign(request, credentials, {service_, region.empty() ? settings_.region() : region}, WallClock::now()));
  http::Response response = TRY(transport_.send(request));
  if (response.ok()) return response;

  if (const std::string_view actual = response.header("x-amz-bucket-region");
      !actual.empty() && actual != settings_.region()) {
    return fail(Code::invalid, "the bucket is in {}, not {}", actual, settings_.region())
        .next_step("set s3Storage.region, or AWS_REGION");
  }
  if (response.status != 401 && response.status != 403) return refusal(service_, response);
  return refusal(service_, response)
      .next_step(
          "{}",
          credentials.access_key.empty()
              ? "no AWS credentials were found; give them in the environment, a profile, or the pod's service account"
              : "check the credentials and what they may do");
}

}  // namespace davit::aws
