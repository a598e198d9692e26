#include "sim/replay.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "routing/fingerprint.hpp"
#include "sim/links.hpp"

namespace davit::sim {
namespace {

LatencySummary summarise(std::vector<double>& seconds) {
  if (seconds.empty()) return {};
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
  Replay(const Trace& trace, std::vector<VariantSpec> fleet, Balancer& balancer, ReplayOptions options)
      : trace_(trace),
        balancer_(balancer),
        autoscaler_(std::move(options.autoscaler)),
        most_waiting_(options.most_waiting),
        fleet_(std::move(fleet), options.room, start),
        engines_(fleet_.members()) {
    outcome_.answers.resize(trace.arrivals.size());
    balancer_.on_fleet(ready_ = fleet_.ready(false), start);
    balancer_.on_prefill_fleet(ready_prefill_ = fleet_.ready(true), start);
  }

  ReplayResult run() {
    for (size_t next = 0; totals_.size() < trace_.arrivals.size() && waiting_ <= most_waiting_;) {
      const TimePoint arrival = next < trace_.arrivals.size() ? start + trace_.arrivals[next].at : TimePoint::max();
      const TimePoint step_end = steps_.empty() ? TimePoint::max() : steps_.top().first;
      // An idle fleet is read once, just before it next has work.
      if (calls_.empty()) reading_due_ = std::max(reading_due_, arrival - balancer_.metrics_interval());
      const TimePoint now =
          std::min({arrival, step_end, reading_due_, sizing_due_, links_.next_end(), balancer_.next_timer()});
      if (now == sizing_due_) {
        resize(now, next < trace_.arrivals.size());
      } else if (now == reading_due_) {
        read_metrics(now);
      } else if (now == step_end) {
        end_step(now);
      } else if (now == links_.next_end()) {
        end_transfer(links_.take_next(), now);
      } else if (now == arrival) {
        arrive(next++, now);
      } else {
        balancer_.on_timer(now);
      }
      for (const Dispatch& dispatch : balancer_.take_dispatches()) send(dispatch, now);
    }
    outcome_.hit_ratio = cached_tokens_ / prompt_tokens_;
    outcome_.first_token = summarise(first_tokens_);
    outcome_.total = summarise(totals_);
    std::vector<double> gaps;
    for (const ReplayResult::Answer& answer : outcome_.answers) gaps.push_back(answer.token_gap);
    outcome_.token_gap = summarise(gaps);
    return std::move(outcome_);
  }

 private:
  static constexpr TimePoint start{1h};

  using StepEnd = std::pair<TimePoint, size_t>;

  struct Call : ReplayRequest {
    // Where its prompt was read, if it was split, and until when that engine keeps it.
    std::optional<size_t> prefill_engine;
    TimePoint lease_ends;
    std::uint64_t cached_tokens = 0;
    TimePoint first_token_at;
  };

  void arrive(std::uint64_t id, TimePoint now) {
    const Arrival& arrival = trace_.arrivals[id];
    ReplayRequest& call = calls_[id];
    call.job = {.id = id, .prompt_tokens = arrival.prompt_tokens, .output_tokens = arrival.output_tokens};
    for (std::uint64_t i = 0, chain = 0; i < arrival.prompt_tokens / trace_block_tokens; ++i) {
      chain = routing::combine(chain, i < arrival.blocks.size() ? arrival.blocks[i] : id);
      call.job.blocks.push_back(chain);
    }
    call.session = sessions_.of(call.job);
    ++waiting_;
    balancer_.on_arrival(call, now);
  }

  void send(const Dispatch& dispatch, TimePoint now) {
    Call& call = calls_.at(dispatch.request);
    call.job.part = dispatch.part;
    if (dispatch.part != Part::decode) return submit(call, dispatch.engine, now);
    if (now > call.lease_ends) {
      ++outcome_.lapsed_leases;
      call.job.part = Part::whole;
      return end_transfer({call.job.id, *call.prefill_engine, dispatch.engine}, now);
    }
    Engine& decoder = engines_[dispatch.engine].engine;
    const auto tokens = static_cast<double>(call.job.prompt_tokens - decoder.cached_tokens(call.job));
    links_.begin({call.job.id, *call.prefill_engine, dispatch.engine},
                 from_seconds(tokens / decoder.profile().transfer_tokens_per_second), now);
    decoder.begin_fetch();
  }

  void end_transfer(const Links::Transfer& transfer, TimePoint now) {
    const Call& call = calls_.at(transfer.job);
    if (call.job.part == Part::decode) engines_[transfer.to].engine.end_fetch();
    --engines_[transfer.from].leases;
    engines_[transfer.from].engine.cancel(transfer.job);
    step_if_able(transfer.from, now);
    submit(call, transfer.to, now);
  }

  void submit(const Call& call, size_t engine, TimePoint now) {
    engines_[engine].engine.submit(call.job);
    step_if_able(engine, now);
  }

  void resize(TimePoint now, bool is_billed) {
    const std::vector<scaling::Variant> variants = fleet_.variants();
    const scaling::Counts counts = autoscaler_ ? autoscaler_(variants, now) : scaling::Counts();
    fleet_.resize(counts, now);
    if (const std::vector<size_t> ready = fleet_.ready(false); ready != ready_) balancer_.on_fleet(ready_ = ready, now);
    if (const std::vector<size_t> ready = fleet_.ready(true); ready != ready_prefill_) {
      balancer_.on_prefill_fleet(ready_prefill_ = ready, now);
    }
    if (is_billed) {
      outcome_.cost = fleet_.cost();
      outcome_.sizes.push_back(autoscaler_ ? std::reduce(counts.begin(), counts.end())
                                           : static_cast<int>(ready_.size() + ready_prefill_.size()));
    }
    sizing_due_ = now + 1s;
  }

  void read_metrics(TimePoint now) {
    for (const size_t i : ready_) balancer_.on_metrics(i, engines_[i].engine, now);
    for (const size_t i : ready_prefill_) balancer_.on_metrics(i, engines_[i].engine, now);
    reading_due_ = now + balancer_.metrics_interval();
  }

  void step_if_able(size_t engine, TimePoint now) {
    Fleet::Member& slot = engines_[engine];
    if (slot.step || slot.engine.idle()) return;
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
    step_if_able(engine, now);
  }

  void record(size_t engine, const Token& token, TimePoint now) {
    Call& call = calls_.at(token.job);
    if (call.job.part != Part::decode) call.cached_tokens = token.cached_tokens;
    if (call.job.part == Part::prefill) return end_prefill(call, engine, now);
    balancer_.on_token(call, engine, token, now);
    if (token.is_first) {
      call.first_token_at = now;
      --waiting_;
    }
    if (!token.is_last) return;
    const TimePoint arrived = start + trace_.arrivals[token.job].at;
    const double gaps = std::max(static_cast<double>(call.job.output_tokens) - 1, 1.0);
    outcome_.answers[token.job] = {to_seconds(call.first_token_at - arrived),
                                   to_seconds(now - call.first_token_at) / gaps};
    first_tokens_.push_back(outcome_.answers[token.job].first_token);
    totals_.push_back(to_seconds(now - arrived));
    prompt_tokens_ += static_cast<double>(call.job.prompt_tokens);
    cached_tokens_ += static_cast<double>(call.cached_tokens);
    calls_.erase(token.job);
  }

  void end_prefill(Call& call, size_t engine, TimePoint now) {
    ++outcome_.splits;
    ++engines_[engine].leases;
    call.prefill_engine = engine;
    call.lease_ends = now + engines_[engine].engine.profile().lease;
    balancer_.on_prefilled(call, now);
  }

  const Trace& trace_;
  Balancer& balancer_;
  Autoscaler autoscaler_;
  size_t most_waiting_;
  size_t waiting_ = 0;
  Fleet fleet_;
  std::vector<Fleet::Member>& engines_;
  std::vector<size_t> ready_;
  std::vector<size_t> ready_prefill_;
  Links links_;
  TimePoint sizing_due_ = start + 1s;
  std::priority_queue<StepEnd, std::vector<StepEnd>, std::greater<>> steps_;
  TimePoint reading_due_;
  Sessions sessions_;
  // Those that have arrived and not ended.
  std::unordered_map<std::uint64_t, Call> calls_;
  ReplayResult outcome_;
  // Of the requests that have ended, in seconds.
  std::vector<double> first_tokens_;
  std::vector<double> totals_;
  double prompt_tokens_ = 0;
  double cached_tokens_ = 0;
};

}  // namespace

double ReplayResult::share_within(Duration first_token_target, Duration token_gap_target, size_t first) const {
  const auto within = std::ranges::count_if(std::span(answers).subspan(first), [&](const Answer& answer) {
    return answer.first_token <= to_seconds(first_token_target) && answer.token_gap <= to_seconds(token_gap_target);
  });
  return static_cast<double>(within) / static_cast<double>(answers.size() - first);
}

ReplayResult replay(const Trace& trace, std::vector<VariantSpec> fleet, Balancer& balancer, ReplayOptions options) {
  return Replay(trace, std::move(fleet), balancer, std::move(options)).run();
}

ReplayResult replay(const Trace& trace, std::span<const Profile> fleet, Balancer& balancer) {
  std::vector<VariantSpec> each;
  for (const Profile& profile : fleet) each.push_back({.profile = profile});
  return replay(trace, std::move(each), balancer);
}

}  // namespace davit::sim
