#include "aws/signature.hpp"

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

}  // namespace

Result<> sign(http::Request& request, const Credentials& credentials, const Scope& scope, WallTime now) {
  if (credentials.access_key.empty()) return {};
  const http::Url url = TRY(http::parse_url(request.url));
  std::string time = format_time(now);
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  const std::string body_hash = sha256_hex(request.body);
  request.headers.emplace_back("Host", host_header(url));
  request.headers.emplace_back("X-Amz-Date", time);
  if (scope.service == "s3") request.headers.emplace_back("X-Amz-Content-SHA256", body_hash);
  if (!credentials.session_token.empty()) {
    request.headers.emplace_back("X-Amz-Security-Token", credentials.session_token);
  }

  std::map<std::string, Strings> values;
  for (const auto& [name, value] : request.headers) values[lowercase(name)].push_back(collapse_spaces(value));
  Strings names;
  std::string lines;
  for (const auto& [name, all] : values) {
    names.push_back(name);
    lines += fmt::format("{}:{}\n", name, join(all, ","));
  }
  const auto [path, query] = cut(url.path, '?');
  const std::string canonical = join(
      {request.method, canonical_path(path, scope), canonical_query(query), lines, join(names, ";"), body_hash}, "\n");

  const Strings steps{time.substr(0, 8), scope.region, scope.service, "aws4_request"};
  std::string key = "AWS4" + credentials.secret_key;
  for (const std::string& step : steps) key = hmac_sha256(key, step);
  const std::string signature =
      to_hex(hmac_sha256(key, join({"AWS4-HMAC-SHA256", time, join(steps, "/"), sha256_hex(canonical)}, "\n")));
  request.headers.emplace_back("Authorization",
                               fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                                           credentials.access_key, join(steps, "/"), join(names, ";"), signature));
  return {};
}

}  // namespace davit::aws
