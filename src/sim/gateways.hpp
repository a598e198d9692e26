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
  };

  Gateways(Options options, size_t engines);

  void on_arrival(const Call& call, TimePoint now) override;
  void on_token(const Call& call, size_t engine, const Token& token, TimePoint now) override;
  void on_metrics(size_t engine, const Engine& state, TimePoint now) override;
  void on_cache_events(size_t engine, std::span<const std::uint64_t> stored_prompt,
                       std::span<const std::uint64_t> evicted) override;
  [[nodiscard]] Duration metrics_interval() const override { return routing::reading_interval(reported_.size()); }

 private:
  struct Gateway {
    routing::Router router;
    std::vector<routing::Replica> replicas;
  };
  struct Passage : routing::Ticket {
    std::uint64_t id = 0;
    routing::Request facts;
    Gateway* gateway = nullptr;
  };

  void describe(const Call& call, routing::Request& request);

  Options options_;
  std::deque<Gateway> gateways_;
  std::unordered_map<std::uint64_t, Passage> passages_;
  // The blocks that each engine has announced, since it announces none twice.
  std::vector<std::unordered_set<std::uint64_t>> reported_;
  std::vector<std::uint64_t> text_;
};

}  // namespace davit::sim
