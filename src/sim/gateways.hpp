// Davit's gateways in a replay: the production router, given a prompt's bytes, the times at which answers begin and
// end, and the engines' metrics at the production interval.
#pragma once

#include <deque>
#include <unordered_set>

#include "routing/router.hpp"
#include "sim/replay.hpp"

namespace davit::sim {

class Gateways final : public Balancer {
 public:
  struct Options {
    routing::Strategy strategy = routing::Strategy::prefix_aware;
    // Each request goes to one of them at random.
    std::uint32_t count = 1;
    bool streamed = true;
    Duration first_token_target = 2s;
  };

  explicit Gateways(Options options);

  // What they would report to the scaler now.
  scaling::Demand take_demand();

  void on_fleet(std::span<const size_t> ready, TimePoint now) override;
  void on_arrival(const ReplayRequest& call, TimePoint now) override;
  void on_token(const ReplayRequest& call, size_t engine, const Token& token, TimePoint now) override;
  void on_metrics(size_t engine, const Engine& state, TimePoint now) override;
  void on_cache_events(size_t engine, std::span<const std::uint64_t> stored_prompt,
                       std::span<const std::uint64_t> evicted) override;
  [[nodiscard]] Duration metrics_interval() const override {
    return routing::reading_interval(gateways_.front().router.replicas().size());
  }

 private:
  struct Replica : routing::Replica {
    size_t engine = 0;
  };
  struct Gateway {
    routing::Router router;
    std::deque<Replica> replicas;
    routing::RouterStats reported;
  };
  struct InFlight : routing::ActiveRequest {
    std::uint64_t id = 0;
    routing::Request input;
    Gateway* gateway = nullptr;
  };

  void describe(const ReplayRequest& call, routing::Request& request);

  Options options_;
  std::deque<Gateway> gateways_;
  std::unordered_map<std::uint64_t, InFlight> in_flight_;
  // The blocks that each engine has announced, since it announces none twice.
  std::vector<std::unordered_set<std::uint64_t>> reported_;
  std::vector<std::uint64_t> text_;
};

}  // namespace davit::sim
