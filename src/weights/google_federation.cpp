#include "weights/google_federation.hpp"

#include "aws/credentials.hpp"
#include "aws/partition.hpp"
#include "base/encoding.hpp"
#include "base/files.hpp"
#include "base/pattern.hpp"
#include "weights/origin_client.hpp"

namespace davit::weights {
namespace {

// Impersonating a service account takes more than reading does.
constexpr std::string_view impersonation_scope = "https://www.googleapis.com/auth/cloud-platform";

Result<Json> ask_google(const http::Request& request) {
  const http::Response response = TRY(http::Client().send(request));
  Json answer = parse_json(response.body).value_or(Json());
  if (response.ok()) return answer;
  const std::string cause =
      text_at_or(answer, "error.message", text_at(answer, "error") + ' ' + text_at(answer, "error_description"));
  return fail(code_for_status(response.status), "Google refused the credentials ({} {})", response.status,
              shorten(trim(cause), 300));
}

// Such a server is on the machine or its link, where no proxy leads.
Result<std::string> ask_local_server(const http::Request& request) {
  http::Response response = TRY(http::Client({.use_proxy = false}).send(request));
  if (response.ok()) return std::move(response.body);
  return fail(code_for_status(response.status), "{} answered {}", cut(request.url, '?').first, response.status);
}

Result<std::string> find_aws_region(const Json& source, const aws::Settings& settings, const std::stop_token& stop) {
  const bool is_given = !(settings.variable("AWS_REGION") + settings.variable("AWS_DEFAULT_REGION")).empty();
  if (is_given || text_at(source, "region_url").empty()) return settings.region();
  http::Request request{.url = text_at(source, "region_url"), .timeout = 5s, .stop = stop};
  if (const std::string& url = text_at(source, "imdsv2_session_token_url"); !url.empty()) {
    const http::Headers lifetime{{"X-aws-ec2-metadata-token-ttl-seconds", "60"}};
    std::string session =
        TRY(ask_local_server({.method = "PUT", .url = url, .headers = lifetime, .timeout = 5s, .stop = stop}));
    request.headers.emplace_back("X-aws-ec2-metadata-token", std::move(session));
  }
  // The answer is a zone: the region and one letter.
  const std::string zone(trim(TRY(ask_local_server(request))));
  return zone.substr(0, zone.size() - 1);
}

// A signed call to GetCallerIdentity, which Google makes to learn who signed it.
Result<std::string> prove_aws_identity(const Json& account, const StringMap& variables, const std::stop_token& stop) {
  const Json& source = at(account, "credential_source");
  const aws::Settings settings = aws::Settings::load(variables);
  const std::string region = TRY(find_aws_region(source, settings, stop));
  const aws::Credentials credentials = TRY(aws::CredentialChain(settings).get(WallClock::now(), stop));
  if (credentials.access_key.empty() || !aws::is_region_name(region)) {
    return fail(Code::denied, "there are no AWS credentials, or no region, to exchange");
  }
  http::Request call{.method = "POST",
                     .url = replace_pattern(text_at(source, "regional_cred_verification_url"), R"(\{region\})", region),
                     .headers = {{"x-goog-cloud-target-resource", text_at(account, "audience")}}};
  TRY(aws::sign(call, credentials, {"sts", region}, WallClock::now()));
  Json proof{{"url", call.url}, {"method", call.method}};
  for (const auto& [name, value] : call.headers) proof["headers"].push_back({{"key", name}, {"value", value}});
  return percent_encode(to_text(proof));
}

Result<std::string> read_subject_token(const Json& account, const StringMap& variables, const std::stop_token& stop) {
  const Json& source = at(account, "credential_source");
  if (text_at(source, "environment_id") == "aws1") return prove_aws_identity(account, variables, stop);
  std::string text;
  if (const std::string& file = text_at(source, "file"); !file.empty()) {
    text = decode_text(TRY(read_file(file)));
  } else if (const std::string& url = text_at(source, "url"); !url.empty()) {
    const StringMap headers = string_map_at(source, "headers");
    text = TRY(ask_local_server({.url = url, .headers = {headers.begin(), headers.end()}, .stop = stop}));
  } else {
    return fail(Code::denied, "it is neither a file, a URL nor AWS");
  }
  if (text_at(source, "format.type") != "json") return std::string(trim(text));
  return text_at(member(parse_json(text).value_or(Json()), text_at(source, "format.subject_token_field_name")));
}

Result<Json> impersonate(const Json& account, const std::string& token, const std::stop_token& stop) {
  const std::int64_t seconds = integer_at(account, "service_account_impersonation.token_lifetime_seconds", 3600);
  const Json answer = TRY(
      ask_google({.method = "POST",
                  .url = text_at(account, "service_account_impersonation_url"),
                  .headers = {{"Content-Type", "application/json"}, {"Authorization", "Bearer " + token}},
                  .body = to_text({{"scope", Json::array({storage_scope})}, {"lifetime", fmt::format("{}s", seconds)}}),
                  .stop = stop}));
  return Json{{"access_token", text_at(answer, "accessToken")}, {"expires_in", seconds}};
}

}  // namespace

Result<Json> ask_token_server(const std::string& url, std::string form, const std::stop_token& stop) {
  return ask_google({.method = "POST",
                     .url = url,
                     .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                     .body = std::move(form),
                     .stop = stop});
}

Result<Json> obtain_federated_token(const Json& account, const StringMap& variables, const std::stop_token& stop) {
  const Result<std::string> subject = read_subject_token(account, variables, stop);
  if (!subject) return fail(subject.error()).within("the credential_source of the Google credentials");
  const bool impersonates = !text_at(account, "service_account_impersonation_url").empty();
  StringMap fields{{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                   {"audience", text_at(account, "audience")},
                   {"scope", std::string(impersonates ? impersonation_scope : storage_scope)},
                   {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
                   {"subject_token_type", text_at(account, "subject_token_type")},
                   {"subject_token", *subject}};
  if (const std::string& project = text_at(account, "workforce_pool_user_project"); !project.empty()) {
    fields["options"] = to_text({{"userProject", project}});
  }
  Strings form;
  for (const auto& [name, value] : fields) form.push_back(name + '=' + percent_encode(value));
  Json answer = TRY(
      ask_token_server(text_at_or(account, "token_url", "https://sts.googleapis.com/v1/token"), join(form, "&"), stop));
  if (!impersonates) return answer;
  return impersonate(account, text_at(answer, "access_token"), stop);
}

}  // namespace davit::weights
