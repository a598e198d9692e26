#include "aws/client.hpp"

#include "aws/service_error.hpp"

namespace davit::aws {
namespace {

http::ClientOptions transport_options(const Settings& settings, std::string_view service) {
  const std::string bundle = settings.variable("AWS_CA_BUNDLE");
  std::string authority = settings.variable(authority_variable);
  if (authority.empty() && !bundle.empty()) authority = read_file(bundle).value_or("");
  return {.authority = authority,
          .verify_peer = settings.variable(unverified_variable) != "true",
          .is_for_files = service == "s3"};
}

// A caller may be anonymous only because the metadata service was silent for a moment, as while a node starts.
bool calls_for_new_credentials(const http::Response& refusal, const Credentials& used) {
  if (used.access_key.empty()) return refusal.status == 400 || refusal.status == 401 || refusal.status == 403;
  return ErrorBody::read(refusal).name.starts_with("ExpiredToken");
}

}  // namespace

Client::Client(std::string service, StringMap variables)
    : service_(std::move(service)),
      settings_(Settings::load(std::move(variables))),
      transport_(transport_options(settings_, service_)),
      credentials_(settings_) {}

Result<Credentials> Client::identity(const std::stop_token& stop) const {
  if (settings_.variable(anonymous_variable) == "true") return Credentials();
  return credentials_.get(WallClock::now(), stop);
}

Result<http::Response> Client::exchange(http::Request request, const std::string& region) const {
  const Scope scope{service_, region.empty() ? settings_.region() : region};
  const Credentials used = TRY(identity(request.stop));
  const size_t plain_headers = request.headers.size();
  TRY(sign(request, used, scope, WallClock::now()));
  http::Response response = TRY(transport_.send(request));
  if (response.ok() || !calls_for_new_credentials(response, used)) return response;

  credentials_.forget();
  const Credentials fresh = TRY(identity(request.stop));
  if (fresh.access_key == used.access_key) return response;
  request.headers.resize(plain_headers);
  TRY(sign(request, fresh, scope, WallClock::now()));
  return transport_.send(request);
}

Result<http::Response> Client::send(http::Request request, const std::string& region) const {
  const std::stop_token stop = request.stop;
  http::Response response = TRY(exchange(std::move(request), region));
  if (response.ok()) return response;
  return explain(response, stop);
}

Failure Client::explain(const http::Response& response, const std::stop_token& stop) const {
  if (response.status != 401 && response.status != 403) return service_error(service_, response);
  return service_error(service_, response)
      .next_step(
          "{}",
          identity(stop).value_or(Credentials()).access_key.empty()
              ? "no AWS credentials were found; give them in the environment, a profile, or the pod's service account"
              : "check the credentials and what they may do");
}

Result<Json> Client::call(std::string target, const Json& input, const std::stop_token& stop,
                          const std::string& region) const {
  http::Request request{
      .method = "POST",
      .url = settings_.endpoint(service_, region) + '/',
      .headers = {{"Content-Type", "application/x-amz-json-1.1"}, {"X-Amz-Target", std::move(target)}},
      .body = to_text(input),
      .stop = stop};
  return parse_json(TRY(send(std::move(request), region)).body);
}

}  // namespace davit::aws
