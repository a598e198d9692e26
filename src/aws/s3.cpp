#include "aws/s3.hpp"

#include <pugixml.hpp>

#include "aws/partition.hpp"
#include "aws/service_error.hpp"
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

Bucket::Bucket(std::string name, StringMap variables) : name_(std::move(name)), client_("s3", std::move(variables)) {
  region_.set(client_.settings().region());
}

std::string Bucket::url_in(const std::string& region) const {
  const Settings& settings = client_.settings();
  std::string endpoint = settings.endpoint("s3", region);
  // Other servers seldom have a DNS name for each bucket, and AWS's certificate does not cover one with dots.
  const bool in_host = settings.variable(virtual_host_variable) == "true" ||
                       (settings.custom_endpoint("s3").empty() && !name_.contains('.'));
  return in_host ? endpoint.insert(endpoint.find("//") + 2, name_ + '.') : endpoint + '/' + name_;
}

Result<http::Response> Bucket::exchange(http::Request request) const {
  const std::string path = request.url;
  const std::string assumed = region();
  request.url = url_in(assumed) + path;
  http::Response response = TRY(client_.exchange(request, assumed));
  // S3 names the region even to a caller who may only write.
  std::string actual(response.header("x-amz-bucket-region"));
  if (actual.empty() && !response.ok()) actual = ErrorBody::read(response).region;
  if (actual == assumed || !is_region_name(actual)) return response;
  region_.set(actual);
  if (response.ok()) return response;
  request.url = url_in(actual) + path;
  return client_.exchange(std::move(request), actual);
}

Result<http::Response> Bucket::send(http::Request request) const {
  const std::stop_token stop = request.stop;
  http::Response response = TRY(exchange(std::move(request)));
  if (response.ok()) return response;
  return client_.explain(response, stop);
}

Result<std::vector<S3Object>> Bucket::list(const std::string& prefix, const std::stop_token& stop) const {
  std::vector<S3Object> objects;
  std::string next;
  for (int page = 0; page < max_list_pages; ++page) {
    const std::string url = fmt::format("/?list-type=2&prefix={}{}", percent_encode(prefix),
                                        next.empty() ? "" : "&continuation-token=" + percent_encode(next));
    pugi::xml_document answer;
    answer.load_string(TRY(send({.url = url, .stop = stop})).body.c_str());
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
  TRY(send(
      {.method = "PUT", .url = path_of(key), .headers = std::move(headers), .body = std::move(body), .stop = stop}));
  return {};
}

Result<std::shared_ptr<const Bucket>> Bucket::locate(const std::string& name, const std::stop_token& stop) {
  auto bucket = std::make_shared<const Bucket>(name, current_environment());
  const http::Response response = TRY(bucket->exchange({.method = "HEAD", .url = "/", .stop = stop}));
  if (response.status == 404) return fail(Code::not_found, "there is no bucket {}", name).next_step("create it");
  return bucket;
}

std::string Bucket::path_of(const std::string& key) { return '/' + percent_encode(key, "/"); }

}  // namespace davit::aws
