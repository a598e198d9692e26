#include "sim/connector.hpp"

#include "base/log.hpp"

namespace davit::sim {

Result<Json> Connector::fetch(const http::Address& prefill, Json arguments, const http::Responder& caller) {
  const TimePoint began = Clock::now();
  arguments["tokens_per_second"] = engine_.profile().transfer_tokens_per_second;
  Result<Json> answer = peers_.call(prefill, "/fetch", arguments, [&](const Json& /*notice*/) -> Result<> {
    if (caller.caller_leaves_within(0s)) return fail(Code::unavailable, "the caller left");
    return {};
  });
  if (answer) {
    transfer_time_.observe(Clock::now() - began);
  } else if (!caller.caller_leaves_within(0s)) {
    ++failed_transfers_;
    log::warning("cannot fetch KV cache: {}", answer.error().message);
  }
  return answer;
}

Duration Connector::time_to_send(const PeerCall& decoder, std::int64_t tokens) const {
  const double own = engine_.profile().transfer_tokens_per_second;
  const double theirs = as_quantity(member(decoder.arguments, "tokens_per_second")).value_or(own);
  return from_seconds(static_cast<double>(tokens) / std::clamp(theirs, 1.0, own));
}

void Connector::write_metrics(metrics::TextEncoder& page, const metrics::Labels& labels) const {
  const auto count = [&](std::string_view name, std::string_view help, std::uint64_t value) {
    page.counter(name, help).sample(labels, static_cast<double>(value));
  };
  page.histogram("vllm:nixl_xfer_time_seconds", "What each fetch of KV cache took.").sample(labels, transfer_time_);
  count("vllm:nixl_num_failed_transfers_total", "Fetches of KV cache that failed.", failed_transfers_);
  count("vllm:nixl_num_kv_expired_reqs_total", "Finished prefills for which no decoder came in time.", expired_leases_);
  count("vllm:nixl_num_notifications_after_expiry_total", "Decoders that came for blocks that had been freed.",
        late_notifications_);
}

}  // namespace davit::sim
