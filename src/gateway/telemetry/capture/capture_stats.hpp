// What has become of each endpoint's records, as metrics and as a condition.
#pragma once

#include <mutex>

#include "api/capture.hpp"
#include "base/metrics.hpp"

namespace davit::gateway::capture {

// Safe to share between threads. Calls about an endpoint that is not open are ignored.
class CaptureStats {
 public:
  // `root` is where its records go, or why they cannot. True if that is news.
  bool open(const ObjectKey& endpoint, const Result<std::string>& root);
  // Returns those that were closed.
  std::vector<ObjectKey> close_unless(const std::function<bool(const ObjectKey&)>& is_wanted);

  void note_delivery(const ObjectKey& endpoint, const Result<>& outcome);
  void note_taken(const ObjectKey& endpoint);
  void note_dropped(const ObjectKey& endpoint, std::uint64_t records, const std::string& cause);

  [[nodiscard]] bool is_failing(const ObjectKey& endpoint) const;
  [[nodiscard]] api::CaptureReport report(TimePoint now) const;
  void write(metrics::TextEncoder& page) const;

 private:
  struct EndpointStats {
    std::string root;
    std::optional<Error> destination_error;
    // Empty until the destination has been tried.
    std::optional<Result<>> delivery;
    std::uint64_t taken = 0;
    std::uint64_t dropped = 0;
    std::string drop_cause;
    TimePoint dropped_at;

    [[nodiscard]] Condition condition(TimePoint now) const;
  };

  void update(const ObjectKey& endpoint, const std::function<void(EndpointStats&)>& change);
  // Reports are written from a copy, so that no request waits for one.
  [[nodiscard]] std::map<ObjectKey, EndpointStats> snapshot() const;

  mutable std::mutex mutex_;
  std::map<ObjectKey, EndpointStats> endpoints_;
};

}  // namespace davit::gateway::capture
