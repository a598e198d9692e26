#include "weights/download.hpp"

#include <future>

#include "base/log.hpp"

namespace davit::weights {
namespace {

constexpr size_t parallel_files = 4;
constexpr int max_failures = 5;
constexpr Duration progress_interval = 200ms;

}  // namespace

Result<> with_retries(const std::function<Result<>()>& attempt, const std::function<std::uint64_t()>& measure,
                      const std::stop_token& stop) {
  Backoff backoff(200ms, 8s);
  std::uint64_t furthest = measure();
  for (int failures = 1;; ++failures) {
    Result<> outcome = attempt();
    if (!failed_with(outcome, Code::unavailable)) return outcome;
    if (const std::uint64_t reached = measure(); reached > furthest) {
      furthest = reached;
      failures = 0;
      backoff.reset();
    }
    log::debug("{}", outcome.error().message);
    if (failures == max_failures || !sleep_for(backoff.next(), stop)) return outcome;
  }
}

Result<> download(const Source& source, const Listing& listing, const BlobStore& store, const OnProgress& on_progress) {
  std::stop_source abandon;
  std::atomic<size_t> next = 0;
  Result<> outcome;
  const auto work = [&] {
    const std::stop_token stop = abandon.get_token();
    for (size_t i = next++; i < listing.files.size() && !stop.stop_requested(); i = next++) {
      const File& file = listing.files[i];
      Result<> fetched = with_retries([&] { return store.fetch(source, listing, file, stop); },
                                      [&] { return store.bytes_held(file); }, stop);
      // Only the first to ask succeeds in requesting the stop.
      if (!fetched && abandon.request_stop()) outcome = std::move(fetched);
    }
  };
  const auto report = [&] {
    Progress progress{.total = listing.bytes()};
    for (const File& file : listing.files) progress.done += store.bytes_held(file);
    if (on_progress) on_progress(progress);
  };

  std::vector<std::future<void>> workers;
  while (workers.size() < std::min(parallel_files, listing.files.size())) {
    workers.push_back(std::async(std::launch::async, work));
  }
  for (std::future<void>& worker : workers) {
    while (worker.wait_for(progress_interval) == std::future_status::timeout) report();
    worker.get();
  }
  return outcome;
}

}  // namespace davit::weights
