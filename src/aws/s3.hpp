// Lists, reads and writes one bucket, on S3 or on any server that speaks its protocol.
#pragma once

#include "aws/client.hpp"
#include "base/atomic_value.hpp"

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

// Safe to share between threads. It begins in the region of its settings, and goes where S3 says that the bucket is.
class Bucket {
 public:
  Bucket(std::string name, StringMap variables);
  // With Davit's own identity, and its region known. An error if it is missing or out of reach.
  static Result<std::shared_ptr<const Bucket>> locate(const std::string& name, const std::stop_token& stop);

  [[nodiscard]] std::string region() const { return *region_.get(); }
  [[nodiscard]] Result<std::vector<S3Object>> list(const std::string& prefix, const std::stop_token& stop) const;
  Result<> put(const std::string& key, std::string body, http::Headers headers, const std::stop_token& stop) const;
  [[nodiscard]] static std::string path_of(const std::string& key);
  // The request's URL holds only the path and query, below the bucket.
  [[nodiscard]] Result<http::Response> send(http::Request request) const;

 private:
  [[nodiscard]] std::string url_in(const std::string& region) const;
  // Any status is a success.
  [[nodiscard]] Result<http::Response> exchange(http::Request request) const;

  std::string name_;
  Client client_;
  mutable AtomicValue<std::string> region_;
};

}  // namespace davit::aws
