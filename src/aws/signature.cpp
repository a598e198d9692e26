#include "aws/signature.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <map>

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/text.hpp"
#include "http/address.hpp"

namespace davit::aws {
namespace {

// S3 signs a key as it is sent. Every other service tidies the path and encodes it a second time.
std::string canonical_path(std::string_view path, const Scope& scope) {
  if (path.empty()) return "/";
  return scope.service == "s3" ? std::string(path) : percent_encode(fs::path(path).lexically_normal().native(), "/");
}

std::string canonical_query(std::string_view query) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string_view pair : split(query, '&')) {
    const auto [name, value] = cut(pair, '=');
    pairs.emplace_back(percent_encode(percent_decode(name)), percent_encode(percent_decode(value)));
  }
  std::ranges::sort(pairs);
  Strings parts;
  for (const auto& [name, value] : pairs) parts.push_back(fmt::format("{}={}", name, value));
  return join(parts, "&");
}

std::string collapse_spaces(std::string_view value) {
  std::string collapsed(trim(value));
  collapsed.erase(std::ranges::unique(collapsed, [](char a, char b) { return a == ' ' && b == ' '; }).begin(),
                  collapsed.end());
  return collapsed;
}

std::string host_header(const http::Url& url) {
  const std::string address = url.address.text();
  return url.address.port == (url.scheme == "https" ? 443 : 80) ? address.substr(0, address.rfind(':')) : address;
}

std::string compact(WallTime time) { return fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(WallClock::to_time_t(time))); }

Strings steps_of(const RequestSignature& signed_request) {
  return {signed_request.time.substr(0, 8), signed_request.scope.region, signed_request.scope.service, "aws4_request"};
}

// The names of the signed headers, and the signature.
std::pair<std::string, std::string> compute(const RequestSignature& signed_request, std::string_view method,
                                            std::string_view target, const std::string& body_hash,
                                            const std::string& secret_key) {
  std::map<std::string, Strings> values;
  for (const auto& [name, value] : signed_request.headers) values[lowercase(name)].push_back(collapse_spaces(value));
  Strings names;
  std::string lines;
  for (const auto& [name, all] : values) {
    names.push_back(name);
    lines += fmt::format("{}:{}\n", name, join(all, ","));
  }
  const auto [path, query] = cut(target, '?');
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", method, canonical_path(path, signed_request.scope), canonical_query(query),
                  lines, join(names, ";"), body_hash);
  const Strings steps = steps_of(signed_request);
  std::string key = "AWS4" + secret_key;
  for (const std::string& step : steps) key = hmac_sha256(key, step);
  return {join(names, ";"), to_hex(hmac_sha256(key, fmt::format("{}\n{}\n{}\n{}", signature_scheme, signed_request.time,
                                                                join(steps, "/"), sha256_hex(canonical))))};
}

}  // namespace

Result<> sign(http::Request& request, const Credentials& credentials, const Scope& scope, WallTime now) {
  if (credentials.access_key.empty()) return {};
  const http::Url url = TRY(http::parse_url(request.url));
  // TLS guards an upload already, and S3 then takes it without a hash.
  const bool is_guarded = scope.service == "s3" && request.method == "PUT" && url.scheme == "https";
  const std::string body_hash = is_guarded ? "UNSIGNED-PAYLOAD" : sha256_hex(request.body);
  request.headers.emplace_back("Host", host_header(url));
  request.headers.emplace_back("X-Amz-Date", compact(now));
  if (scope.service == "s3") request.headers.emplace_back("X-Amz-Content-SHA256", body_hash);
  if (!credentials.session_token.empty()) {
    request.headers.emplace_back("X-Amz-Security-Token", credentials.session_token);
  }
  const RequestSignature signed_request{.scope = scope, .time = compact(now), .headers = request.headers};
  const auto [names, signature] = compute(signed_request, request.method, url.path, body_hash, credentials.secret_key);
  request.headers.emplace_back(
      "Authorization", fmt::format("{} Credential={}/{}, SignedHeaders={}, Signature={}", signature_scheme,
                                   credentials.access_key, join(steps_of(signed_request), "/"), names, signature));
  return {};
}

Result<RequestSignature> RequestSignature::read(const http::Headers& all, WallTime now) {
  constexpr Duration max_skew = 15min;
  std::map<std::string_view, std::string_view> parts;
  for (const std::string_view part : split(cut(http::header_value(all, "authorization"), ' ').second, ',')) {
    parts.insert(cut(trim(part), '='));
  }
  const std::vector<std::string_view> credential = split(parts["Credential"], '/');
  const std::vector<std::string_view> names = split(parts["SignedHeaders"], ';');
  if (credential.size() != 5 || std::ranges::count(names, "host") == 0) {
    return fail(Code::denied, "Authorization needs a Credential, SignedHeaders that include host, and a Signature");
  }
  RequestSignature signed_request{
      .access_key = std::string(credential[0]),
      .scope = {.service = std::string(credential[3]), .region = std::string(credential[2])},
      .time = std::string(http::header_value(all, "x-amz-date")),
      .signature = std::string(parts["Signature"])};
  // Times in this form sort as text.
  if (signed_request.time < compact(now - max_skew) || signed_request.time > compact(now + max_skew)) {
    return fail(Code::expired, "X-Amz-Date is not within {} of {}", format_duration(max_skew), compact(now))
        .next_step("check the caller's clock");
  }
  std::ranges::copy_if(all, std::back_inserter(signed_request.headers),
                       [&](const auto& header) { return std::ranges::count(names, lowercase(header.first)) > 0; });
  return signed_request;
}

bool RequestSignature::holds(std::string_view method, std::string_view target, std::string_view body,
                             const std::string& secret_key) const {
  // Hashes are compared, so that the time this takes tells nothing.
  return sha256_hex(compute(*this, method, target, sha256_hex(body), secret_key).second) == sha256_hex(signature);
}

}  // namespace davit::aws
