// Lists and reads one bucket, on S3 or on any server that speaks its protocol.
#pragma once

#include "aws/client.hpp"

namespace davit::aws {

struct S3Object {
  std::string key;
  std::uint64_t size = 0;
  std::string etag;
};

class Bucket {
 public:
  explicit Bucket(const std::string& name);

  [[nodiscard]] Result<std::vector<S3Object>> list(const std::string& prefix, const std::stop_token& stop) const;
  // The sink sees the object's ETag among the headers.
  [[nodiscard]] Result<> read(const std::string& key, std::uint64_t offset, const http::BodySink& sink,
                              const std::stop_token& stop) const;

 private:
  Client client_{"s3"};
  std::string url_;
};

}  // namespace davit::aws
