#include "sim/split_gateways.hpp"

namespace davit::sim {
namespace {

Gateways::Options for_decoders(Gateways::Options options, const routing::SplitPolicy& policy) {
  options.token_gap_target = policy.token_gap_target;
  return options;
}

// A prefill's answer marks its end, whether or not the caller streams.
Gateways::Options for_prefill(Gateways::Options options) {
  options.streamed = true;
  return options;
}

}  // namespace

SplitGateways::SplitGateways(Gateways::Options options, routing::SplitPolicy policy, Duration lease)
    : policy_(policy), lease_(lease), decode_(for_decoders(options, policy)), prefill_(for_prefill(options)) {}

void SplitGateways::on_fleet(std::span<const size_t> ready, TimePoint now) { decode_.on_fleet(ready, now); }

void SplitGateways::on_prefill_fleet(std::span<const size_t> ready, TimePoint now) {
  prefill_engines_.insert(ready.begin(), ready.end());
  prefill_.on_fleet(ready, now);
}

void SplitGateways::on_arrival(const ReplayRequest& call, TimePoint now) {
  routing::Request request = decode_.describe(call);
  const routing::SplitDecision decision = routing::decide_split(
      policy_, request.tokens, decode_.quote(call, request, now), prefill_.quote(call, request, now));
  ++reasons_[decision.reason];
  if (!decision.is_split) return decode_.enter(call, std::move(request), Part::whole, now);
  request.streamed = true;
  prefill_.enter(call, std::move(request), Part::prefill, now);
}

void SplitGateways::on_prefilled(const ReplayRequest& call, TimePoint now) {
  prefill_.on_prefilled(call, now);
  routing::Request request = decode_.describe(call);
  request.prefill = routing::Prefill::done;
  decode_.enter(call, std::move(request), Part::decode, now);
  deadlines_.emplace_back(now + lease_ / 2, call.job.id);
}

void SplitGateways::on_token(const ReplayRequest& call, size_t engine, const Token& token, TimePoint now) {
  decode_.on_token(call, engine, token, now);
}

void SplitGateways::on_metrics(size_t engine, const Engine& state, TimePoint now) {
  pool_of(engine).on_metrics(engine, state, now);
}

void SplitGateways::on_cache_events(size_t engine, std::span<const std::uint64_t> stored_prompt,
                                    std::span<const std::uint64_t> evicted) {
  pool_of(engine).on_cache_events(engine, stored_prompt, evicted);
}

TimePoint SplitGateways::next_timer() const {
  return std::min(
      {decode_.next_timer(), prefill_.next_timer(), deadlines_.empty() ? TimePoint::max() : deadlines_.front().first});
}

void SplitGateways::on_timer(TimePoint now) {
  for (; !deadlines_.empty() && deadlines_.front().first <= now; deadlines_.pop_front()) {
    decode_.dispatch_if_waiting(deadlines_.front().second, now);
  }
  decode_.on_timer(now);
  prefill_.on_timer(now);
}

std::vector<Dispatch> SplitGateways::take_dispatches() {
  std::vector<Dispatch> all = prefill_.take_dispatches();
  std::ranges::copy(decode_.take_dispatches(), std::back_inserter(all));
  return all;
}

}  // namespace davit::sim
