#include "sim/replay.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "routing/fingerprint.hpp"

namespace davit::sim {
namespace {

Spread spread_of(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  const auto count = static_cast<double>(seconds.size());
  const auto at = [&](double share) { return seconds[static_cast<size_t>(std::ceil(share * count)) - 1]; };
  return {std::reduce(seconds.begin(), seconds.end()) / count, at(0.5), at(0.9), at(0.99)};
}

// A trace names no sessions. A request is taken to continue an earlier one if it repeats all of that one's prompt.
class Sessions {
 public:
  std::uint64_t of(const Job& job) {
    const auto last =
        std::find_if(job.blocks.rbegin(), job.blocks.rend(), [&](auto block) { return ends_.contains(block); });
    const bool continues = last != job.blocks.rend() && last + 1 != job.blocks.rend();
    const std::uint64_t session = continues ? ends_[*last] : job.id + 1;
    if (!job.blocks.empty()) ends_.try_emplace(job.blocks.back(), session);
    return session;
  }

 private:
  std::unordered_map<std::uint64_t, std::uint64_t> ends_;
};

class Replay {
 public:
  Replay(const Trace& trace, std::span<const Profile> fleet, Balancer& balancer) : trace_(trace), balancer_(balancer) {
    for (const Profile& profile : fleet) engines_.push_back({Engine(profile)});
  }

  Outcome run() {
    for (size_t next = 0; totals_.size() < trace_.arrivals.size();) {
      const TimePoint arrival = next < trace_.arrivals.size() ? start + trace_.arrivals[next].at : TimePoint::max();
      const TimePoint step_end = steps_.empty() ? TimePoint::max() : steps_.top().first;
      // An idle fleet is read once, just before it next has work.
      if (calls_.empty()) reading_due_ = std::max(reading_due_, arrival - balancer_.metrics_interval());
      const TimePoint now = std::min({arrival, step_end, reading_due_});
      if (now == reading_due_) {
        read_metrics(now);
      } else if (now == step_end) {
        end_step(now);
      } else {
        arrive(next++, now);
      }
      for (const auto [request, engine] : balancer_.take_dispatches()) {
        engines_[engine].engine.submit(calls_.at(request).job);
        if (!engines_[engine].step) begin_step(engine, now);
      }
    }
    return {cached_tokens_ / prompt_tokens_, spread_of(std::move(first_tokens_)), spread_of(std::move(totals_))};
  }

 private:
  static constexpr TimePoint start{1h};

  struct Slot {
    Engine engine;
    // The one in progress.
    std::optional<Step> step;
  };
  using StepEnd = std::pair<TimePoint, size_t>;

  void arrive(std::uint64_t id, TimePoint now) {
    const Arrival& arrival = trace_.arrivals[id];
    Call& call = calls_[id];
    call.job = {.id = id, .prompt_tokens = arrival.prompt_tokens, .output_tokens = arrival.output_tokens};
    for (std::uint64_t i = 0, chain = 0; i < arrival.prompt_tokens / trace_block_tokens; ++i) {
      chain = routing::combine(chain, i < arrival.blocks.size() ? arrival.blocks[i] : id);
      call.job.blocks.push_back(chain);
    }
    call.session = sessions_.of(call.job);
    balancer_.on_arrival(call, now);
  }

  void read_metrics(TimePoint now) {
    for (size_t i = 0; i < engines_.size(); ++i) balancer_.on_metrics(i, engines_[i].engine, now);
    reading_due_ = now + balancer_.metrics_interval();
  }

  void begin_step(size_t engine, TimePoint now) {
    Slot& slot = engines_[engine];
    slot.step = slot.engine.step();
    steps_.emplace(now + slot.step->took, engine);
  }

  void end_step(TimePoint now) {
    const size_t engine = steps_.top().second;
    steps_.pop();
    const Step step = *std::exchange(engines_[engine].step, std::nullopt);
    for (const Token& token : step.tokens) {
      if (token.is_first) balancer_.on_cache_events(engine, calls_.at(token.job).job.blocks, {});
    }
    if (!step.evicted.empty()) balancer_.on_cache_events(engine, {}, step.evicted);
    for (const Token& token : step.tokens) {
      if (token.is_first || token.is_last) record(engine, token, now);
    }
    if (!engines_[engine].engine.idle()) begin_step(engine, now);
  }

  void record(size_t engine, const Token& token, TimePoint now) {
    const Call& call = calls_.at(token.job);
    const double seconds = to_seconds(now - start - trace_.arrivals[token.job].at);
    balancer_.on_token(call, engine, token, now);
    if (token.is_first) first_tokens_.push_back(seconds);
    if (!token.is_last) return;
    totals_.push_back(seconds);
    prompt_tokens_ += static_cast<double>(call.job.prompt_tokens);
    cached_tokens_ += static_cast<double>(token.cached_tokens);
    calls_.erase(token.job);
  }

  const Trace& trace_;
  Balancer& balancer_;
  std::vector<Slot> engines_;
  std::priority_queue<StepEnd, std::vector<StepEnd>, std::greater<>> steps_;
  TimePoint reading_due_;
  Sessions sessions_;
  // Those that have arrived and not ended.
  std::unordered_map<std::uint64_t, Call> calls_;
  std::vector<double> first_tokens_;
  std::vector<double> totals_;
  double prompt_tokens_ = 0;
  double cached_tokens_ = 0;
};

}  // namespace

Outcome replay(const Trace& trace, std::span<const Profile> fleet, Balancer& balancer) {
  return Replay(trace, fleet, balancer).run();
}

}  // namespace davit::sim
