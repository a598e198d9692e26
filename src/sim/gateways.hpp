// Davit's gateways in a replay: the production router, given a prompt's bytes, the times at which answers begin and
// end, the engines' metrics at the production interval, and its peers' updates after the production delay.
#pragma once

#include <deque>
#include <unordered_set>

#include "routing/peer_requests.hpp"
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
    // Which of them a request goes to depends on this.
    std::uint64_t seed = 0;
    bool hear_each_other = true;
    // As in routing::Router::Options.
    std::optional<Duration> token_gap_target;
  };

  explicit Gateways(Options options);

  // What they would report to the scaler now.
  scaling::Demand take_demand();

  // The steps of `on_arrival`, for a caller that has another pool to weigh.
  routing::Request describe(const ReplayRequest& call);
  std::optional<routing::Quote> quote(const ReplayRequest& call, const routing::Request& request, TimePoint now);
  void enter(const ReplayRequest& call, routing::Request request, Part part, TimePoint now);
  void dispatch_if_waiting(std::uint64_t request, TimePoint now);

  void on_fleet(std::span<const size_t> ready, TimePoint now) override;
  void on_arrival(const ReplayRequest& call, TimePoint now) override;
  void on_prefilled(const ReplayRequest& call, TimePoint now) override;
  void on_token(const ReplayRequest& call, size_t engine, const Token& token, TimePoint now) override;
  void on_metrics(size_t engine, const Engine& state, TimePoint now) override;
  void on_cache_events(size_t engine, std::span<const std::uint64_t> stored_prompt,
                       std::span<const std::uint64_t> evicted) override;
  [[nodiscard]] Duration metrics_interval() const override {
    return routing::reading_interval(gateways_.front().router.replicas().size());
  }
  [[nodiscard]] TimePoint next_timer() const override;
  void on_timer(TimePoint now) override;

 private:
  struct Replica : routing::Replica {
    size_t engine = 0;
  };
  struct Gateway final : routing::PeerLink {
    Gateway(routing::Router::OnDispatch on_dispatch, bool has_peers)
        : router(std::move(on_dispatch), has_peers ? this : nullptr) {}

    [[nodiscard]] bool has_listeners() const override { return true; }
    void publish(routing::Update update) override { unsent.push_back(std::move(update)); }
    void request_advance() override { wants_advance = true; }

    routing::Router router;
    routing::PeerRequests peers{router};
    std::deque<Replica> replicas;
    routing::RouterStats reported;
    std::vector<routing::Update> unsent;
    bool wants_advance = false;
    TimePoint sent_at;
  };
  struct Batch {
    TimePoint arrives;
    size_t sender = 0;
    std::vector<routing::Update> updates;
  };
  struct InFlight : routing::ActiveRequest {
    std::uint64_t id = 0;
    routing::Request input;
    Part part = Part::whole;
    Gateway* gateway = nullptr;
  };

  Gateway& gateway_of(const ReplayRequest& call);
  void note_tokens(const Token& token, std::uint64_t output_tokens, TimePoint now);
  [[nodiscard]] TimePoint next_batch_of(const Gateway& gateway) const;

  Options options_;
  std::deque<Gateway> gateways_;
  std::deque<Batch> in_transit_;
  // That of the last call.
  TimePoint now_;
  std::unordered_map<std::uint64_t, InFlight> in_flight_;
  // The blocks that each engine has announced, since it announces none twice.
  std::vector<std::unordered_set<std::uint64_t>> reported_;
  std::vector<std::uint64_t> text_;
};

}  // namespace davit::sim
