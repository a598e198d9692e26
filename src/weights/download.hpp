// Brings many files into a store at once, retrying what fails and reporting progress.
#pragma once

#include "base/clock.hpp"
#include "weights/blob_store.hpp"

namespace davit::weights {

struct Progress {
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};
// Called a few times a second, on the caller's thread.
using OnProgress = std::function<void(Progress)>;

// The first file that cannot be had ends the others. What has arrived stays in the store.
Result<> download(const Source& source, const Listing& listing, const BlobStore& store, const OnProgress& on_progress);

// Repeats `attempt` while the other side is at fault, and gives up after a few failures in a row. An attempt that
// raised `measure` made progress, and starts the count again.
Result<> with_retries(const std::function<Result<>()>& attempt, const std::function<std::uint64_t()>& measure,
                      const std::stop_token& stop);

}  // namespace davit::weights
