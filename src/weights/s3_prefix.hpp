// A model in an S3 bucket. S3 lists no hash that holds for every object, so a file is checked by its size, and by its
// ETag staying the same from the listing to the last byte.
#pragma once

#include "aws/s3.hpp"
#include "weights/source.hpp"

namespace davit::weights {

inline constexpr std::string_view s3_scheme = "s3://";

class S3Prefix final : public Source {
 public:
  S3Prefix(BucketUri uri, const StringMap& variables) : uri_(std::move(uri)), bucket_(uri_.bucket, variables) {}

  [[nodiscard]] Result<Listing> list(const std::stop_token& stop) const override;
  [[nodiscard]] Result<> read(const ReadRequest& read) const override;

 private:
  // Repeats `call` while S3 asks for fewer requests.
  template <class Attempt>
  std::invoke_result_t<Attempt> within_rate_limit(const std::stop_token& stop, const Attempt& call) const;
  [[nodiscard]] Result<std::vector<File>> list_objects(const std::string& prefix, const std::stop_token& stop) const;
  [[nodiscard]] std::string id_of(const std::string& key, std::string_view etag) const;

  BucketUri uri_;
  aws::Bucket bucket_;
};

}  // namespace davit::weights
