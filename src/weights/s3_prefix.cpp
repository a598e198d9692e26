#include "weights/s3_prefix.hpp"

namespace davit::weights {

Result<Listing> S3Prefix::list(const std::stop_token& stop) const { return uri_.select(list_objects(stop)); }

Result<> S3Prefix::read(const Read& read) const {
  const std::string& key = read.file.remote_path;
  TRY(bucket_.send(
      read.request(bucket_.url_of(key), [&](const http::Response& head) { return id_of(key, head.header("etag")); })));
  return {};
}

Result<std::vector<File>> S3Prefix::list_objects(const std::stop_token& stop) const {
  std::vector<File> files;
  for (const aws::S3Object& object : TRY(bucket_.list(uri_.prefix(), stop))) {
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
