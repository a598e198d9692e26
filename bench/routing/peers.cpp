#include "peers.hpp"

#include <algorithm>
#include <list>
#include <ranges>

namespace davit::bench {
namespace {

// What was sent to an engine, forgotten as its cache forgets. Every peer is given this at the engine's true size, which
// is more than most of them know.
class SentBlocks {
 public:
  explicit SentBlocks(size_t capacity) : capacity_(capacity) {}

  [[nodiscard]] double matched_tokens(const sim::Job& job) const {
    const auto miss = std::ranges::find_if(job.blocks, [&](std::uint64_t block) { return !places_.contains(block); });
    return static_cast<double>((miss - job.blocks.begin()) * sim::trace_block_tokens);
  }

  void insert(const sim::Job& job) {
    for (const std::uint64_t block : std::views::reverse(job.blocks)) {
      if (const auto held = places_.find(block); held != places_.end()) order_.erase(held->second);
      places_[block] = order_.insert(order_.begin(), block);
    }
    for (; order_.size() > capacity_; order_.pop_back()) places_.erase(order_.back());
  }

 private:
  size_t capacity_;
  std::list<std::uint64_t> order_;
  std::unordered_map<std::uint64_t, std::list<std::uint64_t>::iterator> places_;
};

// One engine, as a rule sees it for one request. Amounts are tokens.
struct View {
  double matched = 0;
  double uncached = 0;
  double requests = 0;
  double pending_prefill = 0;
  double active = 0;
  // From its metrics.
  double waiting = 0;
  double cache_usage = 0;
  std::uint64_t last_turn = 0;

  [[nodiscard]] double match() const { return matched / (matched + uncached); }
};
using Views = std::span<const View>;
using Rule = const View& (*)(Views);

// Ties take turns.
template <class Cost>
const View& least(Views views, Cost cost) {
  return *std::ranges::min_element(views, {}, [&](const View& view) { return std::pair(cost(view), view.last_turn); });
}

const View& round_robin(Views views) {
  return least(views, [](const View& /*view*/) { return 0; });
}

const View& least_requests(Views views) { return least(views, std::mem_fn(&View::requests)); }

const View& cache_aware(Views views) {
  const auto [fewest, most] = std::ranges::minmax(views, {}, &View::requests);
  if (most.requests - fewest.requests > 64 && most.requests > 1.5 * fewest.requests) return least_requests(views);
  const View& best = least(views, [](const View& view) { return std::pair(-view.matched, view.requests); });
  return best.match() > 0.3 ? best : least_requests(views);
}

const View& llm_d_weights(Views views) {
  const auto waiting = std::ranges::minmax(views | std::views::transform(&View::waiting));
  return least(views, [&](const View& view) {
    const double queue = waiting.max == waiting.min ? 1 : (waiting.max - view.waiting) / (waiting.max - waiting.min);
    return -(3 * view.match() + 2 * queue + 2 * (1 - view.cache_usage));
  });
}

const View& llm_d_sticky(Views views) {
  constexpr double gate_tokens = 18 * 15'928;
  const auto is_sticky = [](const View& view) { return view.match() >= 0.8; };
  const View& sticky =
      least(views, [&](const View& view) { return std::pair(!is_sticky(view), view.pending_prefill); });
  const View& other = least(views, [&](const View& view) { return std::pair(is_sticky(view), view.pending_prefill); });
  const bool stays = sticky.pending_prefill - other.pending_prefill <= gate_tokens;
  return least(views, [&](const View& view) {
    return std::pair(stays && !is_sticky(view), view.pending_prefill + view.uncached);
  });
}

const View& dynamo(Views views) {
  return least(views, [](const View& view) { return view.pending_prefill + view.uncached + view.active; });
}

const View& lmetric(Views views) {
  return least(views, [](const View& view) { return (view.pending_prefill + view.uncached) * (view.requests + 1); });
}

class RuleBalancer final : public sim::Balancer {
 public:
  RuleBalancer(Rule rule, std::span<const sim::Profile> fleet) : rule_(rule), views_(fleet.size()) {
    for (const sim::Profile& profile : fleet) sent_.emplace_back(profile.cache_tokens / profile.block_tokens);
  }

  void on_arrival(const sim::ReplayRequest& call, TimePoint /*now*/) override {
    const auto tokens = static_cast<double>(call.job.prompt_tokens);
    for (size_t i = 0; i < views_.size(); ++i) {
      views_[i].matched = sent_[i].matched_tokens(call.job);
      views_[i].uncached = tokens - views_[i].matched;
    }
    const size_t engine = &rule_(views_) - views_.data();
    View& view = views_[engine];
    ++view.requests;
    view.pending_prefill += booked_[call.job.id] = view.uncached;
    view.active += tokens;
    view.last_turn = call.job.id + 1;
    sent_[engine].insert(call.job);
    send(call.job.id, engine);
  }

  void on_token(const sim::ReplayRequest& call, size_t engine, const sim::Token& token, TimePoint /*now*/) override {
    View& view = views_[engine];
    if (token.is_first) view.pending_prefill -= booked_.extract(token.job).mapped();
    if (!token.is_last) return;
    --view.requests;
    view.active -= static_cast<double>(call.job.prompt_tokens);
  }

  void on_metrics(size_t engine, const sim::Engine& state, TimePoint /*now*/) override {
    views_[engine].waiting = static_cast<double>(state.waiting());
    views_[engine].cache_usage = state.cache_usage();
  }

  // That of llm-d, the only peer that reads metrics.
  [[nodiscard]] Duration metrics_interval() const override { return 50ms; }

 private:
  Rule rule_;
  std::vector<View> views_;
  std::vector<SentBlocks> sent_;
  std::unordered_map<std::uint64_t, double> booked_;
};

Peer peer(std::string name, Rule rule) {
  return {std::move(name),
          [rule](std::span<const sim::Profile> fleet) { return std::make_unique<RuleBalancer>(rule, fleet); }};
}

}  // namespace

std::vector<Peer> peers() {
  return {peer("round robin", round_robin),
          peer("least requests", least_requests),
          peer("cache_aware", cache_aware),
          peer("llm-d, 3/2/2", llm_d_weights),
          peer("llm-d, sticky", llm_d_sticky),
          peer("Dynamo", dynamo),
          peer("LMetric", lmetric)};
}

}  // namespace davit::bench
