// Brings files into a store over many connections at once, retrying what fails and reporting progress.
#pragma once

#include "base/clock.hpp"
#include "weights/blob_store.hpp"

namespace davit::weights {

// What one request asks for. Pieces are begun in the listing's order.
inline constexpr std::uint64_t piece_size = 8 << 20;

struct Progress {
  struct OfFile {
    std::string path;
    std::uint64_t done = 0;
    std::uint64_t total = 0;
  };

  std::uint64_t done = 0;
  std::uint64_t total = 0;
  // Those that are under way.
  std::vector<OfFile> files;
  // While it is there, `total` may not be known yet, and is then zero.
  std::optional<RateLimit::Wait> wait;
};

struct DownloadOptions {
  size_t streams = 16;
  // Called a few times a second, on the caller's thread.
  std::function<void(const Progress&)> on_progress;
  std::stop_token stop;
};

// The first file that cannot be had ends the others. What has arrived stays in the store.
Result<> download(const Source& source, const Listing& listing, const BlobStore& store, const DownloadOptions& options);

// Repeats `attempt` while the other side is at fault, and gives up after a few failures in a row. An attempt that
// raised `measure` made progress, and starts the count again.
Result<> with_retries(const std::function<Result<>()>& attempt, const std::function<std::uint64_t()>& measure,
                      const std::stop_token& stop);
Result<Listing> list_with_retries(const Source& source, const DownloadOptions& options);
// Runs `ask`, which calls the source, and reports progress only while that waits on a rate limit.
void reporting_waits(const Source& source, const DownloadOptions& options, const std::function<void()>& ask);

}  // namespace davit::weights
