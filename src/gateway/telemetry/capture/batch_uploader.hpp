// Writes batches to their destinations: buckets, or folders.
#pragma once

#include <mutex>

#include "aws/s3.hpp"
#include "gateway/telemetry/capture/destination.hpp"

namespace davit::gateway::capture {

// Safe to share between threads.
class BatchUploader {
 public:
  // Finds out what can be known without writing a record.
  Result<> check(const Destination& destination, const std::stop_token& stop);
  // Writing a batch again replaces it, so a crash makes no duplicates.
  Result<> put(const Destination& destination, api::CaptureTier tier, const std::string& batch_id, std::string lines,
               const std::stop_token& stop);

 private:
  using BucketPtr = std::shared_ptr<const aws::Bucket>;

  Result<BucketPtr> find_bucket(const std::string& name, const std::stop_token& stop);

  std::mutex mutex_;
  std::map<std::string, BucketPtr> buckets_;
};

}  // namespace davit::gateway::capture
