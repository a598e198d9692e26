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
  Bucket(const std::string& name, StringMap variables);

  [[nodiscard]] Result<std::vector<S3Object>> list(const std::string& prefix, const std::stop_token& stop) const;
  [[nodiscard]] std::string url_of(const std::string& key) const;
  [[nodiscard]] Result<http::Response> send(http::Request request) const { return client_.send(std::move(request)); }

 private:
  Client client_;
  std::string url_;
};

}  // namespace davit::aws
