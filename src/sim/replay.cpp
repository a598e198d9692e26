#include "sim/replay.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "routing/fingerprint.hpp"

namespace davit::sim {
namespace {

LatencySummary summarise(std::vector<double>& seconds) {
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
  Replay(const Trace& trace, std::vector<VariantSpec> fleet, Balancer& balancer, Autoscaler autoscaler)
      : trace_(trace),
        balancer_(balancer),
        autoscaler_(std::move(autoscaler)),
        fleet_(std::move(fleet), start),
        engines_(fleet_.members()) {
    balancer_.on_fleet(ready_ = fleet_.ready(), start);
  }

  ReplayResult run() {
    for (size_t next = 0; totals_.size() < trace_.arrivals.size();) {
      const TimePoint arrival = next < trace_.arrivals.size() ? start + trace_.arrivals[next].at : TimePoint::max();
      const TimePoint step_end = steps_.empty() ? TimePoint::max() : steps_.top().first;
      // An idle fleet is read once, just before it next has work.
      if (calls_.empty()) reading_due_ = std::max(reading_due_, arrival - balancer_.metrics_interval());
      const TimePoint now = std::min({arrival, step_end, reading_due_, sizing_due_, balancer_.next_timer()});
      if (now == sizing_due_) {
        resize(now, next < trace_.arrivals.size());
      } else if (now == reading_due_) {
        read_metrics(now);
      } else if (now == step_end) {
        end_step(now);
      } else if (now == arrival) {
        arrive(next++, now);
      } else {
        balancer_.on_timer(now);
      }
      for (const auto [request, engine] : balancer_.take_dispatches()) {
        engines_[engine].engine.submit(calls_.at(request).job);
        if (!engines_[engine].step) begin_step(engine, now);
      }
    }
    outcome_.hit_ratio = cached_tokens_ / prompt_tokens_;
    outcome_.first_token = summarise(outcome_.first_tokens);
    outcome_.total = summarise(totals_);
    return std::move(outcome_);
  }

 private:
  static constexpr TimePoint start{1h};

  using StepEnd = std::pair<TimePoint, size_t>;

  void arrive(std::uint64_t id, TimePoint now) {
    const Arrival& arrival = trace_.arrivals[id];
    ReplayRequest& call = calls_[id];
    call.job = {.id = id, .prompt_tokens = arrival.prompt_tokens, .output_tokens = arrival.output_tokens};
    for (std::uint64_t i = 0, chain = 0; i < arrival.prompt_tokens / trace_block_tokens; ++i) {
      chain = routing::combine(chain, i < arrival.blocks.size() ? arrival.blocks[i] : id);
      call.job.blocks.push_back(chain);
    }
    call.session = sessions_.of(call.job);
    balancer_.on_arrival(call, now);
  }

  void resize(TimePoint now, bool is_billed) {
    const std::vector<scaling::Variant> variants = fleet_.variants();
    const scaling::Counts counts = autoscaler_ ? autoscaler_(variants, now) : scaling::Counts();
    fleet_.resize(counts, now);
    if (const std::vector<size_t> ready = fleet_.ready(); ready != ready_) balancer_.on_fleet(ready_ = ready, now);
    if (is_billed) {
      outcome_.cost = fleet_.cost();
      outcome_.sizes.push_back(autoscaler_ ? std::reduce(counts.begin(), counts.end())
                                           : static_cast<int>(ready_.size()));
    }
    sizing_due_ = now + 1s;
  }

  void read_metrics(TimePoint now) {
    for (const size_t i : ready_) balancer_.on_metrics(i, engines_[i].engine, now);
    reading_due_ = now + balancer_.metrics_interval();
  }

  void begin_step(size_t engine, TimePoint now) {
    Fleet::Member& slot = engines_[engine];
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
    const ReplayRequest& call = calls_.at(token.job);
    const double seconds = to_seconds(now - start - trace_.arrivals[token.job].at);
    balancer_.on_token(call, engine, token, now);
    if (token.is_first) outcome_.first_tokens.push_back(seconds);
    if (!token.is_last) return;
    totals_.push_back(seconds);
    prompt_tokens_ += static_cast<double>(call.job.prompt_tokens);
    cached_tokens_ += static_cast<double>(token.cached_tokens);
    calls_.erase(token.job);
  }

  const Trace& trace_;
  Balancer& balancer_;
  Autoscaler autoscaler_;
  Fleet fleet_;
  std::vector<Fleet::Member>& engines_;
  std::vector<size_t> ready_;
  TimePoint sizing_due_ = start + 1s;
  std::priority_queue<StepEnd, std::vector<StepEnd>, std::greater<>> steps_;
  TimePoint reading_due_;
  Sessions sessions_;
  // Those that have arrived and not ended.
  std::unordered_map<std::uint64_t, ReplayRequest> calls_;
  ReplayResult outcome_;
  std::vector<double> totals_;
  double prompt_tokens_ = 0;
  double cached_tokens_ = 0;
};

}  // namespace

double ReplayResult::share_within(Duration target) const {
  const auto within = std::ranges::upper_bound(first_tokens, to_seconds(target)) - first_tokens.begin();
  return static_cast<double>(within) / static_cast<double>(first_tokens.size());
}

ReplayResult replay(const Trace& trace, std::vector<VariantSpec> fleet, Balancer& balancer, Autoscaler autoscaler) {
  return Replay(trace, std::move(fleet), balancer, std::move(autoscaler)).run();
}

ReplayResult replay(const Trace& trace, std::span<const Profile> fleet, Balancer& balancer) {
  std::vector<VariantSpec> each;
  for (const Profile& profile : fleet) each.push_back({.profile = profile});
  return replay(trace, std::move(each), balancer);
}

}  // namespace davit::sim
