// Davit's gateways in a replay, for a model with prefill replicas. As in production, those are a pool of their own, and
// each leg of a split request is an ordinary request of one pool.
#pragma once

#include <map>

#include "sim/gateways.hpp"

namespace davit::sim {

class SplitGateways final : public Balancer {
 public:
  // `lease` is that of the prefill engines.
  SplitGateways(Gateways::Options options, routing::SplitPolicy policy, Duration lease);

  [[nodiscard]] Gateways& decode() { return decode_; }
  [[nodiscard]] Gateways& prefill() { return prefill_; }
  [[nodiscard]] const routing::SplitPolicy& policy() const { return policy_; }
  // How often each reason has decided.
  [[nodiscard]] const std::map<std::string_view, size_t>& reasons() const { return reasons_; }

  void on_fleet(std::span<const size_t> ready, TimePoint now) override;
  void on_prefill_fleet(std::span<const size_t> ready, TimePoint now) override;
  void on_arrival(const ReplayRequest& call, TimePoint now) override;
  void on_prefilled(const ReplayRequest& call, TimePoint now) override;
  void on_token(const ReplayRequest& call, size_t engine, const Token& token, TimePoint now) override;
  void on_metrics(size_t engine, const Engine& state, TimePoint now) override;
  void on_cache_events(size_t engine, std::span<const std::uint64_t> stored_prompt,
                       std::span<const std::uint64_t> evicted) override;
  [[nodiscard]] Duration metrics_interval() const override { return decode_.metrics_interval(); }
  [[nodiscard]] TimePoint next_timer() const override;
  void on_timer(TimePoint now) override;
  std::vector<Dispatch> take_dispatches() override;

 private:
  Gateways& pool_of(size_t engine) { return prefill_engines_.contains(engine) ? prefill_ : decode_; }

  routing::SplitPolicy policy_;
  Duration lease_;
  Gateways decode_;
  Gateways prefill_;
  std::unordered_set<size_t> prefill_engines_;
  // When each finished prefill must have left the queue, in order.
  std::deque<std::pair<TimePoint, std::uint64_t>> deadlines_;
  std::map<std::string_view, size_t> reasons_;
};

}  // namespace davit::sim
