// Lists, reads and writes one bucket, on S3 or on any server that speaks its protocol.
#pragma once

#include "aws/client.hpp"

namespace davit::aws {

struct S3Object {
  std::string key;
  std::uint64_t size = 0;
  std::string etag;
};

struct S3Location {
  std::string bucket;
  // With no slash at either end.
  std::string prefix;

  // From s3://BUCKET/PREFIX. Fails for names that could reach another bucket than they seem to.
  static Result<S3Location> parse(std::string_view uri);
  [[nodiscard]] std::string key_of(std::string_view name) const;
};

class Bucket {
 public:
  Bucket(const std::string& name, StringMap variables);
  // With Davit's own identity, in whichever region it is. An error if it is missing or out of reach.
  static Result<std::shared_ptr<const Bucket>> locate(const std::string& name, const std::stop_token& stop);

  [[nodiscard]] std::string region() const { return client_.settings().region(); }
  [[nodiscard]] Result<std::vector<S3Object>> list(const std::string& prefix, const std::stop_token& stop) const;
  Result<> put(const std::string& key, std::string body, http::Headers headers, const std::stop_token& stop) const;
  [[nodiscard]] std::string url_of(const std::string& key) const;
  [[nodiscard]] Result<http::Response> send(http::Request request) const { return client_.send(std::move(request)); }

 private:
  Client client_;
  std::string url_;
};

}  // namespace davit::aws
