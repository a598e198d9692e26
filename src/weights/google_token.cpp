#include "weights/google_token.hpp"

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "http/tls.hpp"
#include "weights/google_federation.hpp"
#include "weights/origin_client.hpp"

namespace davit::weights {
namespace {

std::string to_url_base64(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

Result<std::string> form_for(const Json& key, const std::string& url) {
  const auto field = [&](std::string_view name) {
    return fmt::format("&{}={}", name, percent_encode(text_at(key, name)));
  };
  if (text_at(key, "type") == "authorized_user") {
    return "grant_type=refresh_token" + field("client_id") + field("client_secret") + field("refresh_token");
  }
  if (text_at(key, "type") != "service_account") {
    return fail(Code::denied, "the Google credentials are not of the type service_account, authorized_user or {}",
                external_account_type);
  }
  const auto now = WallClock::now().time_since_epoch() / 1s;
  const Json claims{
      {"iss", text_at(key, "client_email")}, {"scope", storage_scope}, {"aud", url}, {"iat", now}, {"exp", now + 3600}};
  const std::string body = to_url_base64(R"({"alg":"RS256","typ":"JWT"})") + '.' + to_url_base64(to_text(claims));
  const std::string signature = TRY(http::sign_with(text_at(key, "private_key"), body));
  return fmt::format("grant_type={}&assertion={}.{}", percent_encode("urn:ietf:params:oauth:grant-type:jwt-bearer"),
                     body, to_url_base64(signature));
}

}  // namespace

Result<std::string> GoogleToken::get(const std::stop_token& stop) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < renew_at_) return token_;
  const Json answer = TRY(obtain(stop));
  token_ = text_at(answer, "access_token");
  renew_at_ = Clock::now() + integer_at(answer, "expires_in", 120) * 1s / 2;
  return token_;
}

void GoogleToken::forget() {
  const std::scoped_lock lock(mutex_);
  renew_at_ = {};
}

Result<Json> GoogleToken::obtain(const std::stop_token& stop) const {
  std::string text = value_of(variables_, google_key_variable);
  const std::string& named = value_of(variables_, "GOOGLE_APPLICATION_CREDENTIALS");
  if (text.empty() && !named.empty()) text = TRY(read_file(named));
  if (text.empty()) {
    text =
        read_file(value_of(variables_, "HOME") + "/.config/gcloud/application_default_credentials.json").value_or("");
  }
  if (text.empty()) return ask_metadata_server(stop);

  const Json key = parse_json(decode_text(text)).value_or(Json());
  // The parser's own message would quote the secret.
  if (!key.is_object()) return fail(Code::denied, "the Google credentials are not a JSON object");
  if (text_at(key, "type") == external_account_type) return obtain_federated_token(key, variables_, stop);
  const std::string url = text_at_or(key, "token_uri", google_token_url);
  return ask_token_server(url, TRY(form_for(key, url)), stop);
}

Result<Json> GoogleToken::ask_metadata_server(const std::stop_token& stop) const {
  if (lowercase(value_of(variables_, "NO_GCE_CHECK")) == "true") return Json();
  const std::string& host = value_of(variables_, "GCE_METADATA_HOST");
  const Result<http::Response> response =
      http::Client({.use_proxy = false})
          .send({.url = fmt::format("http://{}/computeMetadata/v1/instance/service-accounts/default/token",
                                    host.empty() ? "metadata.google.internal" : host),
                 .headers = {{"Metadata-Flavor", "Google"}},
                 .timeout = 2s,
                 .stop = stop});
  if (response && code_for_status(response->status) == Code::unavailable) {
    return fail(Code::unavailable, "Google's metadata server answered {}", response->status);
  }
  return response && response->ok() ? parse_json(response->body).value_or(Json()) : Json();
}

}  // namespace davit::weights
