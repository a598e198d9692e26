#include "aws/s3.hpp"

#include <pugixml.hpp>

#include "base/encoding.hpp"

namespace davit::aws {
namespace {

// Of a thousand keys each. No model has more files.
constexpr int max_list_pages = 200;

}  // namespace

Result<S3Location> S3Location::parse(std::string_view uri) {
  auto [bucket, prefix] = cut(uri.substr(uri.find("//") + 2), '/');
  while (prefix.starts_with('/')) prefix.remove_prefix(1);
  while (prefix.ends_with('/')) prefix.remove_suffix(1);
  if (bucket.empty() || bucket != percent_encode(bucket) || !stays_inside(fmt::format("{}/{}", bucket, prefix))) {
    return fail(Code::invalid, "{} is not a bucket and a folder in it", uri);
  }
  return S3Location{std::string(bucket), std::string(prefix)};
}

std::string S3Location::key_of(std::string_view name) const {
  return fmt::format("{}{}{}", prefix, prefix.empty() ? "" : "/", name);
}

Bucket::Bucket(const std::string& name, StringMap variables) : client_("s3", std::move(variables)) {
  const Settings& settings = client_.settings();
  const std::string endpoint = settings.endpoint("s3");
  // Other servers seldom have a DNS name for each bucket, and AWS's certificate does not cover one with dots.
  const bool in_host = settings.variable(virtual_host_variable) == "true" ||
                       (settings.custom_endpoint("s3").empty() && !name.contains('.'));
  url_ = in_host ? std::string(endpoint).insert(endpoint.find("//") + 2, name + '.') : endpoint + '/' + name;
}

Result<std::vector<S3Object>> Bucket::list(const std::string& prefix, const std::stop_token& stop) const {
  std::vector<S3Object> objects;
  std::string next;
  for (int page = 0; page < max_list_pages; ++page) {
    const std::string url = fmt::format("{}/?list-type=2&prefix={}{}", url_, percent_encode(prefix),
                                        next.empty() ? "" : "&continuation-token=" + percent_encode(next));
    pugi::xml_document answer;
    answer.load_string(TRY(client_.send({.url = url, .stop = stop})).body.c_str());
    const pugi::xml_node result = answer.child("ListBucketResult");
    if (!result) {
      return fail(Code::invalid, "the server's answer is no list of objects").next_step("check AWS_ENDPOINT_URL");
    }
    for (const pugi::xml_node entry : result.children("Contents")) {
      objects.push_back({entry.child_value("Key"), entry.child("Size").text().as_ullong(), entry.child_value("ETag")});
    }
    next = result.child_value("NextContinuationToken");
    if (!result.child("IsTruncated").text().as_bool()) return objects;
  }
  return fail(Code::too_large, "there are over {} objects below \"{}\"", objects.size(), prefix)
      .next_step("give the model's own folder");
}

Result<> Bucket::put(const std::string& key, std::string body, http::Headers headers,
                     const std::stop_token& stop) const {
  TRY(client_.send(
      {.method = "PUT", .url = url_of(key), .headers = std::move(headers), .body = std::move(body), .stop = stop}));
  return {};
}

Result<std::shared_ptr<const Bucket>> Bucket::locate(const std::string& name, const std::stop_token& stop) {
  StringMap variables = current_environment();
  const Bucket guess(name, variables);
  // S3 names the region in every answer, even to a caller who may only write.
  const http::Response response =
      TRY(guess.client_.exchange({.method = "HEAD", .url = guess.url_ + '/', .stop = stop}));
  if (response.status == 404) return fail(Code::not_found, "there is no bucket {}", name).next_step("create it");
  if (const auto region = response.header("x-amz-bucket-region"); !region.empty()) variables["AWS_REGION"] = region;
  return std::make_shared<const Bucket>(name, std::move(variables));
}

std::string Bucket::url_of(const std::string& key) const { return url_ + '/' + percent_encode(key, "/"); }

}  // namespace davit::aws
