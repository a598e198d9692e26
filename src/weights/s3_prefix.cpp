#include "weights/s3_prefix.hpp"

#include "base/digest.hpp"
#include "base/pattern.hpp"

namespace davit::weights {

Result<std::unique_ptr<Source>> S3Prefix::open(std::string_view uri) {
  auto [bucket, location] = cut(uri.substr(s3_scheme.size()), '/');
  while (location.ends_with('/')) location.remove_suffix(1);
  if (matches_pattern(bucket, R"(^\w[-\w.]*$)")) {
    return std::make_unique<S3Prefix>(std::string(bucket), std::string(location));
  }
  return fail(Code::invalid, "\"{}\" names no bucket", uri).next_step("write s3://BUCKET/PREFIX");
}

Result<Listing> S3Prefix::list(const std::stop_token& stop) const {
  const Result<std::vector<aws::S3Object>> objects =
      bucket_.list(location_.substr(0, location_.find_first_of(glob_characters)), stop);
  if (!objects) return fail(objects.error()).within("the bucket " + name_);
  std::vector<File> files;
  for (const aws::S3Object& object : *objects) {
    if (!object.key.ends_with('/')) {
      files.push_back({.remote_path = object.key, .size = object.size, .id = id_of(object.key, object.etag)});
    }
  }
  Result<std::vector<File>> chosen = select_files(std::move(files), location_);
  if (!chosen) return fail(chosen.error()).within("the bucket " + name_);
  return Listing{.files = std::move(*chosen)};
}

Result<> S3Prefix::read(const Listing& /*listing*/, const File& file, std::uint64_t offset, const http::BodySink& sink,
                        const std::stop_token& stop) const {
  bool checked = false;
  const auto checking_sink = [&](const http::Response& head, std::string_view piece) -> Result<> {
    if (!std::exchange(checked, true) && id_of(file.remote_path, head.header("etag")) != file.id) {
      return fail(Code::conflict, "{} changed while the model was being fetched", file.remote_path)
          .next_step("pull again");
    }
    return sink(head, piece);
  };
  return bucket_.read(file.remote_path, offset, checking_sink, stop);
}

std::string S3Prefix::id_of(const std::string& key, std::string_view etag) const {
  std::string identity = fmt::format("{}\n{}\n{}", name_, key, etag);
  std::erase(identity, '"');
  return "tag-" + sha256_hex(identity);
}

}  // namespace davit::weights
