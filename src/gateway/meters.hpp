// The gateway's Prometheus metrics. Labels come only from endpoints and keys, or from names that an engine accepted,
// and their number is capped, so no caller can make the page grow.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "api/traffic.hpp"
#include "base/metrics.hpp"
#include "gateway/directory.hpp"

namespace davit::gateway {

// What became of one request.
struct Record {
  int status = 0;
  // In SageMaker's protocol, the caller is told another.
  int sent_status = 0;
  // Why the answer is not the engine's, or is not whole; empty if it is.
  std::string_view error;
  std::string_view model;
  std::string_view team;
  std::string_view key_id;
  Endpoint endpoint;
  std::shared_ptr<const Replica> replica;
  std::string_view why_chosen;
  int attempts = 0;
  // From the request's first byte until its last, in the queue, and until the answer's first byte and last.
  Duration reading{};
  Duration queued{};
  std::optional<Duration> first_byte;
  Duration total{};
  // Only a stream shows it.
  std::optional<Duration> first_token;
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t output_tokens = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t sent_bytes = 0;

  // Whether the engine failed an answer that had begun as a success.
  [[nodiscard]] bool is_broken() const {
    return status / 100 == 2 && (error == "engine_failed" || error == "engine_timeout");
  }
};

class Meters {
 public:
  static constexpr size_t max_series = 2000;
  // For fixed back ends and InferencePools, whose models have no fixed list.
  static constexpr size_t max_learned_models = 100;

  struct Series {
    std::map<int, std::uint64_t> requests;
    std::map<std::string_view, std::uint64_t> errors;
    Duration total_time{};
    // Requests that were refused, and those that failed. A caller that left is neither.
    std::uint64_t client_errors = 0;
    std::uint64_t server_errors = 0;
    std::uint64_t retries = 0;
    // Those whose first token was seen.
    std::uint64_t answers = 0;
    Duration time_to_answers{};
    std::uint64_t prompt_tokens = 0;
    std::uint64_t cached_tokens = 0;
    std::uint64_t output_tokens = 0;
    metrics::LatencyHistogram duration;
    metrics::LatencyHistogram queueing;
    metrics::LatencyHistogram first_byte;
    metrics::LatencyHistogram first_token;
    metrics::LatencyHistogram between_tokens;
  };

  // For a request whose status is known. The series stays valid for as long as it is held.
  std::shared_ptr<Series> series_for(const Record& record);
  void add(const Record& record);
  // Running totals, by endpoint.
  std::map<Key, scaling::Invocations> invocations();
  // Adds the running totals to each endpoint's.
  void add_to(std::map<std::string, api::Traffic::Counts>& endpoints);
  // Drops the series of endpoints that are gone, and writes the rest.
  void write(const Directory& directory, metrics::Page& page);

 private:
  // Namespace, endpoint, model and team.
  template <class Text>
  using Name = std::tuple<Text, Text, Text, Text>;

  const std::shared_ptr<Series>& find_or_add(const Record& record);
  void write_requests(metrics::Page& page) const;
  void write_hyperpod(const Directory& directory, metrics::Page& page) const;

  std::mutex mutex_;
  std::map<Name<std::string>, std::shared_ptr<Series>, std::less<>> series_;
  std::set<std::string, std::less<>> learned_models_;
};

}  // namespace davit::gateway
