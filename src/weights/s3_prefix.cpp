#include "weights/s3_prefix.hpp"

#include "aws/service_error.hpp"

namespace davit::weights {

template <class Attempt>
std::invoke_result_t<Attempt> S3Prefix::within_rate_limit(const std::stop_token& stop, const Attempt& call) const {
  std::invoke_result_t<Attempt> outcome;
  TRY(rate_limit().run_within_limit("the bucket " + uri_.bucket, stop, [&] {
    outcome = call();
    return !outcome && aws::is_throttling(outcome.error()) ? std::optional<Duration>(0s) : std::nullopt;
  }));
  return outcome;
}

Result<Listing> S3Prefix::list(const std::stop_token& stop) const {
  return uri_.list([&](const std::string& prefix) { return list_objects(prefix, stop); });
}

Result<> S3Prefix::read(const ReadRequest& read) const {
  const std::string& key = read.file.remote_path;
  const auto id_in = [&](const http::Response& head) { return id_of(key, head.header("etag")); };
  TRY(within_rate_limit(read.stop, [&] { return bucket_.send(read.request(aws::Bucket::path_of(key), id_in)); }));
  return {};
}

Result<std::vector<File>> S3Prefix::list_objects(const std::string& prefix, const std::stop_token& stop) const {
  std::vector<File> files;
  const auto list_all = [&] { return bucket_.list(prefix, stop); };
  for (const aws::S3Object& object : TRY(within_rate_limit(stop, list_all))) {
    files.push_back({.remote_path = object.key, .size = object.size, .id = id_of(object.key, object.etag)});
  }
  return files;
}

std::string S3Prefix::id_of(const std::string& key, std::string_view etag) const {
  std::string identity = fmt::format("{}\n{}\n{}", uri_.bucket, key, etag);
  std::erase(identity, '"');
  return tag_for(identity);
}

}  // namespace davit::weights
