// A model in an S3 bucket. S3 lists no hash that holds for every object, so a file is checked by its size, and by its
// ETag staying the same from the listing to the last byte.
#pragma once

#include "aws/s3.hpp"
#include "weights/source.hpp"

namespace davit::weights {

inline constexpr std::string_view s3_scheme = "s3://";

class S3Prefix final : public Source {
 public:
  // "s3://BUCKET[/LOCATION]"
  static Result<std::unique_ptr<Source>> open(std::string_view uri);
  S3Prefix(const std::string& bucket, std::string location)
      : name_(bucket), bucket_(bucket), location_(std::move(location)) {}

  [[nodiscard]] bool is_pinned() const override { return false; }
  [[nodiscard]] Result<Listing> list(const std::stop_token& stop) const override;
  [[nodiscard]] Result<> read(const Listing& listing, const File& file, std::uint64_t offset,
                              const http::BodySink& sink, const std::stop_token& stop) const override;

 private:
  [[nodiscard]] std::string id_of(const std::string& key, std::string_view etag) const;

  std::string name_;
  aws::Bucket bucket_;
  std::string location_;
};

}  // namespace davit::weights
