#include "gateway/telemetry/capture/batch_uploader.hpp"

#include "base/gzip.hpp"

namespace davit::gateway::capture {
namespace {

constexpr std::string_view folder_scheme = "file://";
constexpr size_t max_known_buckets = 256;

std::optional<fs::path> folder_at(const std::string& root) {
  if (!root.starts_with(folder_scheme)) return std::nullopt;
  return root.substr(folder_scheme.size());
}

}  // namespace

Result<> BatchUploader::check(const Destination& destination, const std::stop_token& stop) {
  if (const auto folder = folder_at(destination.root)) return make_folders(*folder);
  const aws::S3Location place = TRY(aws::S3Location::parse(destination.root));
  TRY(find_bucket(place.bucket, stop));
  return {};
}

Result<> BatchUploader::put(const Destination& destination, api::CaptureTier tier, const std::string& batch_id,
                            std::string lines, const std::stop_token& stop) {
  const bool is_log = tier == api::CaptureTier::load_balancer;
  if (is_log) lines = gzip(lines);
  if (const auto folder = folder_at(destination.root)) {
    const fs::path path = *folder / object_name(destination, tier, batch_id, "local");
    TRY(make_folders(path.parent_path()));
    return write_file(path, lines, 0640);
  }

  const aws::S3Location place = TRY(aws::S3Location::parse(destination.root));
  const BucketPtr known = TRY(find_bucket(place.bucket, stop));
  http::Headers headers{{"Content-Type", is_log ? "application/gzip" : "application/jsonlines"}};
  if (const std::string& key = destination.kms_keys[std::to_underlying(tier)]; !key.empty()) {
    headers.emplace_back("X-Amz-Server-Side-Encryption", "aws:kms");
    headers.emplace_back("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", key);
  }
  const std::string name = place.key_of(object_name(destination, tier, batch_id, known->region()));
  const Result<> written = known->put(name, std::move(lines), std::move(headers), stop);
  // The bucket may have been made anew in another region, or credentials may have appeared.
  if (const std::scoped_lock lock(mutex_); !written) buckets_.erase(place.bucket);
  return written;
}

Result<BatchUploader::BucketPtr> BatchUploader::find_bucket(const std::string& name, const std::stop_token& stop) {
  if (const std::scoped_lock lock(mutex_); buckets_.contains(name)) return buckets_.at(name);
  const BucketPtr known = TRY(aws::Bucket::locate(name, stop));
  const std::scoped_lock lock(mutex_);
  if (buckets_.size() == max_known_buckets) buckets_.clear();
  return buckets_[name] = known;
}

}  // namespace davit::gateway::capture
