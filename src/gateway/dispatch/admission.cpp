#include "gateway/dispatch/admission.hpp"

#include "gateway/protocols/event_stream.hpp"

namespace davit::gateway {
namespace {

// For an engine that does not tell its own.
constexpr double presumed_context_tokens = 32'768;

// Each prompt of a list has two quotes or a bracket.
double most_prompts(const ParsedBody& parsed) {
  if (!parsed.is_batch || !parsed.prompt.starts_with('[')) return 1;
  const auto marks = std::ranges::count(parsed.prompt, '"') / 2 + std::ranges::count(parsed.prompt, '[') - 1;
  return static_cast<double>(std::max<std::ptrdiff_t>(marks, 1));
}

bool limits_output(const ParsedBody& parsed, std::string_view path) {
  int heeded = path == responses_path ? ParsedBody::max_responses_tokens : ParsedBody::max_tokens;
  if (path.ends_with("/chat/completions")) heeded |= ParsedBody::max_completion_tokens;
  return parsed.odd_limits == 0 && (parsed.limits & heeded) != 0;
}

// No text has more tokens than bytes, and no answer outgrows the model's context.
Amount most_on(const Backend& backend, const RequestContext& context) {
  const ParsedBody& parsed = context.parsed;
  const double told = backend.pool->context_tokens();
  const double context_tokens = told > 0 ? told : presumed_context_tokens;
  const bool has_output = generates_text(context.path) || context.path == backend.endpoint->invocation_path;
  const bool is_one_prompt = parsed.is_form || (has_output && !parsed.is_batch && told > 0);

  auto prompt = static_cast<double>(context.body.size());
  if (parsed.has_media || context.stored != nullptr) prompt = std::max(prompt, context_tokens);
  if (is_one_prompt) prompt = std::min(prompt, context_tokens);
  const double each =
      limits_output(parsed, context.path) ? static_cast<double>(parsed.max_output_tokens) : context_tokens;
  const double prompts = context.path.ends_with("/chat/completions") ? 1 : most_prompts(parsed);
  const double output = has_output ? each * parsed.answers * prompts : 0;
  if (std::isinf(output)) return {INFINITY, INFINITY};

  const std::optional<api::TokenPrices>& prices = backend.endpoint->routing.token_prices;
  if (prices) return {prompt + output, (std::max(prices->prompt, prices->cached) * prompt) + (prices->output * output)};
  // Without a prefill replica, the decoder does that work or none.
  const double prefill = backend.prefill_pool ? backend.prefill_pool->cost_of(prompt, 1) : 0;
  return {prompt + output, backend.pool->cost_of(prompt, output) + (std::isinf(prefill) ? 0 : prefill)};
}

std::optional<Estimate> estimate_use(const RequestContext& context, std::span<const Target> targets) {
  if (context.stored != nullptr && !needs_model(context.path)) return std::nullopt;
  Estimate estimate{context.parsed.estimated_tokens};
  if (!context.caller->has_budget()) return estimate;
  for (const Target& target : targets) {
    const Amount most = most_on(target.backend, context);
    estimate.most = {std::max(estimate.most.tokens, most.tokens), std::max(estimate.most.cost, most.cost)};
  }
  return estimate;
}

class WaitingPlace {
 public:
  explicit WaitingPlace(Account& account) : account_(account), position_(++account.waiting) {}
  WaitingPlace(const WaitingPlace&) = delete;
  ~WaitingPlace() { --account_.waiting; }

  [[nodiscard]] size_t position() const { return position_; }

 private:
  Account& account_;
  size_t position_;
};

}  // namespace

http::Task<HttpResult<Permits>> acquire_permits(const RequestContext& context, std::span<const Target> targets,
                                                const Downstream& downstream, const Settings& settings) {
  const Caller& caller = *context.caller;
  const TimePoint began = context.request.began + context.record.reading;
  TimePoint now = began;
  std::optional<WaitingPlace> place;
  for (Backoff pace(routing::exchange_interval, 100ms);; now = Clock::now()) {
    context.record.queued = now - began;
    if (context.record.queued >= peer_news_allowance || !caller.is_filled_by_peers()) {
      RateLimitHeaders headers;
      HttpResult<Permits> permits = caller.acquire(estimate_use(context, targets), headers, now);
      const bool is_reserved = !permits && permits.error().code == budget_reserved_code;
      if (is_reserved && !place) place.emplace(*caller.account);
      // Those that hold the reservations may be waiting for the model to start.
      const bool may_wait =
          is_reserved && place->position() <= settings.max_held &&
          context.record.queued < (targets.front().has_replica() ? settings.queue_timeout : settings.hold_timeout);
      if (!may_wait) {
        headers.add_to(context.request.response_headers);
        co_return permits;
      }
    }
    const bool has_caller = co_await downstream.sleep(place ? pace.next() : routing::exchange_interval);
    if (!has_caller) co_return caller_left();
  }
}

}  // namespace davit::gateway
