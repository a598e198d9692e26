#include "aws/credentials.hpp"

#include <pugixml.hpp>

#include "aws/service_error.hpp"
#include "base/encoding.hpp"
#include "base/process.hpp"
#include "http/address.hpp"

namespace davit::aws {
namespace {

constexpr Duration renewal_margin = 5min;
// Between attempts to renew, or to find any at all.
constexpr Duration retry_interval = 30s;
// Off EC2 nothing answers at the metadata address, so this is what being anonymous costs.
constexpr Duration metadata_timeout = 1s;
constexpr int max_profile_depth = 8;

Result<Credentials> read_credentials(const Json& fields, std::string_view origin) {
  Credentials credentials{.access_key = text_at(fields, "AccessKeyId"),
                          .secret_key = text_at(fields, "SecretAccessKey"),
                          .session_token = text_at_or(fields, "SessionToken", text_at(fields, "Token")),
                          .expires = parse_time(text_at(fields, "Expiration")).value_or(WallTime::max())};
  if (credentials.access_key.empty() || credentials.secret_key.empty()) {
    return fail(Code::denied, "{} gave no AWS credentials", origin);
  }
  return credentials;
}

Result<std::string> fetch(const http::Client& client, const http::Request& request, std::string_view origin) {
  http::Response response = TRY(client.send(request));
  if (!response.ok()) return service_error(origin, response);
  return std::move(response.body);
}

// The token goes in the clear only to this machine, or to the agents of ECS and EKS.
bool may_hold_token(const http::Url& url) {
  const std::string& host = url.address.host;
  return url.scheme == "https" || http::is_loopback(host) || host == "169.254.170.2" || host == "169.254.170.23" ||
         host == "fd00:ec2::23";
}

}  // namespace

Result<Credentials> CredentialChain::get(WallTime now, const std::stop_token& stop) {
  const std::scoped_lock lock(mutex_);
  const bool is_usable = current_ && now < current_->expires;
  if (is_usable && now < renew_at_) return *current_;
  Result<Credentials> found = find(stop);
  renew_at_ = now + retry_interval;
  const bool has_key = is_usable && !current_->access_key.empty();
  if (has_key && (!found || found->access_key.empty())) return *current_;
  if (!found) {
    current_.reset();
    return found;
  }
  if (!found->access_key.empty()) renew_at_ = std::max(renew_at_, found->expires - renewal_margin);
  current_ = *found;
  return found;
}

void CredentialChain::forget() {
  const std::scoped_lock lock(mutex_);
  renew_at_ = {};
}

Result<Credentials> CredentialChain::find(const std::stop_token& stop) const {
  Credentials given{settings_.variable("AWS_ACCESS_KEY_ID"), settings_.variable("AWS_SECRET_ACCESS_KEY"),
                    settings_.variable("AWS_SESSION_TOKEN")};
  if (!given.access_key.empty() && given.secret_key.empty()) {
    return fail(Code::denied, "AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY").next_step("set both");
  }
  if (!given.access_key.empty()) return given;
  std::optional found = TRY(
      from_web_identity(settings_.variable("AWS_ROLE_ARN"), settings_.variable("AWS_WEB_IDENTITY_TOKEN_FILE"), stop));
  if (!found) found = TRY(from_profile(settings_.profile(), 0, stop));
  if (!found) found = TRY(from_container(stop));
  if (!found) found = TRY(from_instance(stop));
  return found.value_or(Credentials());
}

CredentialChain::Found CredentialChain::from_profile(const std::string& profile, int depth,
                                                     const std::stop_token& stop) const {
  const auto value = [&](std::string_view name) { return settings_.profile_value(profile, name); };
  if (profile != "default" && !settings_.profiles.contains(profile)) {
    return fail(Code::denied, "there is no AWS profile \"{}\"", profile)
        .next_step("check AWS_PROFILE and ~/.aws/config");
  }
  if (depth > max_profile_depth) return fail(Code::denied, "the AWS profile \"{}\" is its own source", profile);
  Credentials own{value("aws_access_key_id"), value("aws_secret_access_key"), value("aws_session_token")};
  const std::string role = value("role_arn");
  if (!own.access_key.empty() && (role.empty() || depth > 0)) return own;
  if (!value("web_identity_token_file").empty()) return from_web_identity(role, value("web_identity_token_file"), stop);

  if (!role.empty()) {
    const std::string source = value("credential_source");
    Found caller = source == "EcsContainer"          ? from_container(stop)
                   : source == "Ec2InstanceMetadata" ? from_instance(stop)
                                                     : from_profile(value("source_profile"), depth + 1, stop);
    if (!caller) return caller;
    if (!*caller) {
      return fail(Code::denied, "the AWS profile \"{}\" has no credentials to assume its role with", profile);
    }
    const std::string external =
        value("external_id").empty() ? "" : "&ExternalId=" + percent_encode(value("external_id"));
    return assume_role(fmt::format("Action=AssumeRole&RoleArn={}{}", percent_encode(role), external), **caller, stop);
  }
  if (const std::string command = value("credential_process"); !command.empty()) {
    const ProcessResult finished =
        TRY(run({.arguments = {"sh", "-c", command}, .environment = settings_.environment}, 1min));
    return TRY(read_credentials(parse_json(finished.output).value_or(Json()), "credential_process"));
  }
  if (value("sso_session").empty() && value("sso_start_url").empty()) return std::nullopt;
  return fail(Code::denied, "the AWS profile \"{}\" signs in through SSO", profile)
      .next_step("use a profile with credential_process = aws configure export-credentials --profile {}", profile);
}

CredentialChain::Found CredentialChain::from_container(const std::stop_token& stop) const {
  const std::string relative = settings_.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  http::Request request{.url = relative.empty() ? settings_.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                                : "http://169.254.170.2" + relative,
                        .timeout = 5s,
                        .stop = stop};
  if (request.url.empty()) return std::nullopt;
  if (!may_hold_token(TRY(http::parse_url(request.url)))) {
    return fail(Code::denied, "AWS_CONTAINER_CREDENTIALS_FULL_URI must use HTTPS, or name the container's agent");
  }
  // The file is replaced as its token ages, so it is read each time.
  const std::string file = settings_.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token =
      file.empty() ? settings_.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : TRY(read_file(file));
  if (!token.empty()) request.headers.emplace_back("Authorization", trim(token));
  const std::string_view origin = "the container's credential agent";
  return TRY(read_credentials(parse_json(TRY(fetch(local_, request, origin))).value_or(Json()), origin));
}

CredentialChain::Found CredentialChain::from_instance(const std::stop_token& stop) const {
  if (equal_ignoring_case(settings_.variable("AWS_EC2_METADATA_DISABLED"), "true")) return std::nullopt;
  std::string server = settings_.variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
  const bool is_ipv6 = equal_ignoring_case(settings_.variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"), "ipv6");
  if (server.empty()) server = is_ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254";
  if (server.ends_with('/')) server.pop_back();
  const std::string_view origin = "the instance metadata service";

  http::Request request{.method = "PUT",
                        .url = server + "/latest/api/token",
                        .headers = {{"X-aws-ec2-metadata-token-ttl-seconds", "60"}},
                        .timeout = metadata_timeout,
                        .stop = stop};
  const Result<http::Response> token = local_.send(request);
  // One that is there and overloaded will have credentials soon.
  if (token && (token->status == 429 || token->status == 500 || token->status == 503)) {
    return service_error(origin, *token);
  }
  if (!token || !token->ok()) return std::nullopt;
  request.method = "GET";
  request.url = server + "/latest/meta-data/iam/security-credentials/";
  request.headers = {{"X-aws-ec2-metadata-token", token->body}};
  const Result<std::string> role = fetch(local_, request, origin);
  if (failed_with(role, Code::not_found)) return std::nullopt;
  request.url += trim(TRY(role));
  return TRY(read_credentials(parse_json(TRY(fetch(local_, request, origin))).value_or(Json()), origin));
}

CredentialChain::Found CredentialChain::from_web_identity(const std::string& role, const std::string& token_file,
                                                          const std::stop_token& stop) const {
  if (role.empty() || token_file.empty()) return std::nullopt;
  const std::string token = TRY(read_file(token_file));
  return assume_role(fmt::format("Action=AssumeRoleWithWebIdentity&RoleArn={}&WebIdentityToken={}",
                                 percent_encode(role), percent_encode(trim(token))),
                     {}, stop);
}

CredentialChain::Found CredentialChain::assume_role(std::string form, const Credentials& caller,
                                                    const std::stop_token& stop) const {
  const std::string session = settings_.variable("AWS_ROLE_SESSION_NAME");
  form += "&Version=2011-06-15&RoleSessionName=" + percent_encode(session.empty() ? "davit" : session);
  http::Request request{.method = "POST",
                        .url = settings_.endpoint("sts") + '/',
                        .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                        .body = std::move(form),
                        .stop = stop};
  TRY(sign(request, caller, {"sts", settings_.region()}, WallClock::now()));
  pugi::xml_document answer;
  answer.load_string(TRY(fetch(remote_, request, "STS")).c_str());
  Json fields;
  for (const pugi::xml_node field : answer.select_node("//Credentials").node()) {
    fields[field.name()] = field.child_value();
  }
  return TRY(read_credentials(fields, "STS"));
}

}  // namespace davit::aws
