// The gateway's Prometheus metrics. Labels come only from endpoints and keys, or from names that an engine accepted,
// and their number is capped, so no caller can make the page grow.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "api/traffic.hpp"
#include "base/metrics.hpp"
#include "gateway/telemetry/request_sink.hpp"
#include "gateway/upstream/route_table.hpp"

namespace davit::gateway {

class RequestMetrics final : public RequestSink {
 public:
  static constexpr size_t max_series = 2000;
  // Names that an engine accepts though it does not list them, as llama.cpp does any.
  static constexpr size_t max_unlisted_models = 100;
  // Long enough for a series' last counts to be scraped.
  static constexpr Duration forgotten_after = 10min;

  // Over all of an endpoint's series, and kept when those are forgotten.
  struct Totals {
    scaling::Invocations invocations;
    // Requests whose first token was seen.
    std::uint64_t answers = 0;
    Duration time_to_answers{};
    std::uint64_t prompt_tokens = 0;
    std::uint64_t cache_queried_tokens = 0;
    std::uint64_t cached_tokens = 0;
    std::uint64_t output_tokens = 0;
    // By the model that was turned to, and the reason.
    std::map<std::pair<std::string, std::string_view>, std::uint64_t> fallbacks;
    // By whether the request was split, and the reason.
    std::map<std::pair<bool, std::string_view>, std::uint64_t> splits;
  };
  // The part of a series that the lock guards.
  struct Counts {
    std::map<int, std::uint64_t> requests;
    std::map<std::string_view, std::uint64_t> errors;
    // Requests that were refused, and those that failed. A caller that left is neither.
    std::uint64_t client_errors = 0;
    std::uint64_t server_errors = 0;
    std::uint64_t retries = 0;
    std::uint64_t prompt_tokens = 0;
    // The prompt tokens of which the engine said how many were cached, and those that were.
    std::uint64_t cache_queried_tokens = 0;
    std::uint64_t cached_tokens = 0;
    std::uint64_t output_tokens = 0;
  };
  // Namespace, endpoint, model and team.
  template <class Text>
  using Name = std::tuple<Text, Text, Text, Text>;
  struct Series {
    const Name<std::string> name;
    const std::shared_ptr<Totals> totals;
    Counts counts;
    TimePoint used_at;
    metrics::LatencyHistogram duration;
    metrics::LatencyHistogram queueing;
    metrics::LatencyHistogram first_byte;
    metrics::LatencyHistogram first_token;
    metrics::LatencyHistogram between_tokens;
  };

  // For a request whose status is known. The series stays valid for as long as it is held.
  std::shared_ptr<Series> series_for(const RequestRecord& record);
  void on_finished(const Request& request, const RequestRecord& record) override;
  // For work that went on after its request was recorded.
  void add_late(Series& series, const Tokens& tokens);
  void count_fallback(const api::Endpoint& from, const std::string& model, std::string_view reason);
  // Drops the series of endpoints that are gone, and the idle ones of models that are. When there is no room for more,
  // it drops all that are idle.
  void forget(const RouteTable& table, TimePoint now);
  // Running totals, by endpoint.
  std::map<ObjectKey, scaling::Invocations> invocations();
  // Adds the running totals to each endpoint's.
  void add_to(std::map<std::string, api::Traffic::Counts>& endpoints);
  void write(const RouteTable& table, metrics::TextEncoder& page);

 private:
  // A series with a copy of its counts. A page is written from these, so that no request waits for a scrape.
  struct Snapshot {
    std::shared_ptr<const Series> series;
    Counts counts;
  };

  const std::shared_ptr<Series>& find_or_add(const RequestRecord& record);
  std::vector<Snapshot> take_snapshots();
  std::vector<std::pair<ObjectKey, Totals>> copy_totals();
  static void write_requests(const std::vector<Snapshot>& snapshots, metrics::TextEncoder& page);
  static void write_hyperpod(const std::vector<Snapshot>& snapshots, const RouteTable& table,
                             metrics::TextEncoder& page);

  std::mutex mutex_;
  std::map<Name<std::string>, std::shared_ptr<Series>, std::less<>> series_;
  std::set<std::string, std::less<>> unlisted_models_;
  std::map<ObjectKey, std::shared_ptr<Totals>> totals_;
};

}  // namespace davit::gateway
