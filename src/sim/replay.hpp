// Plays a trace against a fleet of engine models in virtual time.
#pragma once

#include <cmath>
#include <span>

#include "sim/fleet.hpp"
#include "sim/trace.hpp"

namespace davit::sim {

// A model of some 30B parameters on two data-centre GPUs.
inline constexpr Profile large_engine{.prefill_tokens_per_second = 16'000,
                                      .step_time = 12ms,
                                      .time_per_sequence = 0s,
                                      .time_per_context_token = 40ns,
                                      .prefill_chunk_tokens = 4096,
                                      .cache_tokens = 1'000'000,
                                      .block_tokens = trace_block_tokens};

// A request as the fleet sees it. Its job's id is its position in the trace.
struct ReplayRequest {
  Job job;
  // The same for requests that seem to continue one conversation.
  std::uint64_t session = 0;
};

struct Dispatch {
  std::uint64_t request = 0;
  size_t engine = 0;
  Part part = Part::whole;
};

// What stands between the callers and the engines. It is told only what a real one could know.
class Balancer {
 public:
  Balancer() = default;
  Balancer(const Balancer&) = delete;
  Balancer& operator=(const Balancer&) = delete;
  virtual ~Balancer() = default;

  // The engines that take requests from now on. An engine's number is never used again.
  virtual void on_fleet(std::span<const size_t> /*ready*/, TimePoint /*now*/) {}
  virtual void on_prefill_fleet(std::span<const size_t> /*ready*/, TimePoint /*now*/) {}
  virtual void on_arrival(const ReplayRequest& call, TimePoint now) = 0;
  // For a request that was sent as Part::prefill. It must then be sent on as Part::decode.
  virtual void on_prefilled(const ReplayRequest& /*call*/, TimePoint /*now*/) {}
  // For an answer's first token and its last.
  virtual void on_token(const ReplayRequest& call, size_t engine, const Token& token, TimePoint now) = 0;
  virtual void on_metrics(size_t engine, const Engine& state, TimePoint now) = 0;
  virtual void on_cache_events(size_t /*engine*/, std::span<const std::uint64_t> /*stored_prompt*/,
                               std::span<const std::uint64_t> /*evicted*/) {}
  [[nodiscard]] virtual Duration metrics_interval() const = 0;
  // When it next has something to do unasked.
  [[nodiscard]] virtual TimePoint next_timer() const { return TimePoint::max(); }
  virtual void on_timer(TimePoint /*now*/) {}

  virtual std::vector<Dispatch> take_dispatches() { return std::exchange(dispatches_, {}); }

 protected:
  void send(std::uint64_t request, size_t engine, Part part = Part::whole) {
    dispatches_.push_back({request, engine, part});
  }

 private:
  std::vector<Dispatch> dispatches_;
};

// In seconds.
struct LatencySummary {
  double mean = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
};

struct ReplayResult {
  // The share of prompt tokens that were found in a cache.
  double hit_ratio = 0;
  LatencySummary first_token;
  LatencySummary total;
  // For each request of the trace in turn, in seconds: its first token, and the mean gap between its tokens.
  struct Answer {
    double first_token = INFINITY;
    double token_gap = 0;
  };
  std::vector<Answer> answers;
  LatencySummary token_gap;
  // How many requests were split, and how many of those were computed again because their lease had run out.
  size_t splits = 0;
  size_t lapsed_leases = 0;
  // Until the last request came.
  double cost = 0;
  // The replicas that were asked for, in all, at each second.
  std::vector<int> sizes;

  // Of the requests from `first` on.
  [[nodiscard]] double share_within(Duration first_token_target, Duration token_gap_target = Duration::max(),
                                    size_t first = 0) const;
};

// Asked each second for the count of each variant.
using Autoscaler = std::function<scaling::Counts(std::span<const scaling::Variant>, TimePoint)>;

struct ReplayOptions {
  // Without one, the fleet stays as it begins.
  Autoscaler autoscaler;
  // As in Fleet.
  int room = Fleet::unlimited;
  // The replay ends once more requests than this wait for a first token, and those that are left count as late.
  size_t most_waiting = std::numeric_limits<size_t>::max();
};

// Each profile's blocks must be the trace's.
ReplayResult replay(const Trace& trace, std::vector<VariantSpec> fleet, Balancer& balancer, ReplayOptions options = {});
ReplayResult replay(const Trace& trace, std::span<const Profile> fleet, Balancer& balancer);

}  // namespace davit::sim
