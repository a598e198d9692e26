#include "scaling/demand.hpp"

#include <algorithm>

namespace davit::scaling {
namespace {

// A target that an idle replica can barely meet would otherwise ask for replicas without end.
constexpr double least_usable_share = 0.25;

template <class Item>
Item& named(std::vector<Item>& items, const Item& like) {
  const auto found = std::ranges::find(items, like.name, &Item::name);
  return found != items.end() ? *found : items.emplace_back(like.name);
}

// A gateway that has requests on a replica, and finds it at work, overrules one that does not.
double agreed_stall(const ReplicaDemand& one, const ReplicaDemand& other) {
  const auto is_served = [](const ReplicaDemand& view) { return view.in_flight > 0 && view.stalled_seconds == 0; };
  return is_served(one) || is_served(other) ? 0 : std::max(one.stalled_seconds, other.stalled_seconds);
}

void add_counts(const Demand& from, Demand& to) {
  to.requests += from.requests;
  to.prompt_tokens += from.prompt_tokens;
  to.started += from.started;
  to.late += from.late;
  for (const EndpointDemand& endpoint : from.endpoints) {
    Invocations& total = named(to.endpoints, endpoint).invocations;
    total.count += endpoint.invocations.count;
    total.client_errors += endpoint.invocations.client_errors;
    total.server_errors += endpoint.invocations.server_errors;
    total.seconds += endpoint.invocations.seconds;
  }
}

}  // namespace

// Its prefill and the reading of its context are its own. The fixed part of each step is shared with a full batch.
double ReplicaDemand::seconds_for(const RequestShape& shape, std::optional<Duration> token_gap) const {
  const double context = shape.prompt + shape.output / 2;
  const double batch = std::max(1.0, std::min(max_running, cache_tokens / std::max(context, 1.0)));
  const double own = shape.uncached * per_prefill_token + shape.output * context * per_context_token;
  // A gap is the fixed part of a step, stretched by the share of the time that requests' own work takes.
  const double usable = token_gap ? std::max(1 - per_step / to_seconds(*token_gap), least_usable_share) : 1;
  return std::max({own + shape.output * per_step / batch, own / usable, shape.transfer});
}

Invocations Invocations::since(const Invocations& before) const {
  if (count < before.count) return *this;
  return {count - before.count, client_errors - before.client_errors, server_errors - before.server_errors,
          seconds - before.seconds};
}

bool Demand::has_stalled_replica() const {
  return std::ranges::any_of(replicas, [](const ReplicaDemand& replica) { return replica.stalled_seconds > 0; });
}

void Demand::add(const Demand& other) {
  if (other.requests + other.running >= requests + running) {
    typical = other.typical;
    transfer_if_split = other.transfer_if_split;
  }
  add_counts(other, *this);
  has_threshold = has_threshold || other.has_threshold;
  running += other.running;
  waiting += other.waiting;
  for (const ReplicaDemand& replica : other.replicas) {
    ReplicaDemand& own = named(replicas, replica);
    const double in_flight = own.in_flight + replica.in_flight;
    const double stalled_seconds = agreed_stall(own, replica);
    const bool has_answered = own.has_answered || replica.has_answered;
    const double first_answer_seconds = std::max(own.first_answer_seconds, replica.first_answer_seconds);
    if (replica.in_flight >= own.in_flight) own = replica;
    own.in_flight = in_flight;
    own.stalled_seconds = stalled_seconds;
    own.has_answered = has_answered;
    own.first_answer_seconds = first_answer_seconds;
  }
  for (const EndpointDemand& endpoint : other.endpoints) {
    named(endpoints, endpoint).held += endpoint.held;
    named(endpoints, endpoint).in_flight += endpoint.in_flight;
  }
}

void Demand::merge_later(Demand later) {
  add_counts(*this, later);
  *this = std::move(later);
}

void Demand::clear_counts() {
  requests = prompt_tokens = started = late = 0;
  for (EndpointDemand& endpoint : endpoints) endpoint.invocations = {};
}

Demand demand_on(const routing::Router& router, routing::RouterStats& reported,
                 const std::function<std::string(const routing::Replica&)>& name_of) {
  const routing::RouterStats& traffic = router.stats();
  const routing::RoutingContext& recent = router.context();
  const routing::TransferTimes transfers = router.transfer_times();
  Demand demand{.requests = traffic.requests - reported.requests,
                .prompt_tokens = traffic.prompt_tokens - reported.prompt_tokens,
                .started = traffic.started - reported.started,
                .late = traffic.late - reported.late,
                .typical = {recent.mean_prompt_tokens, recent.mean_uncached_tokens, recent.mean_output_tokens,
                            router.mean_token_gap(), transfers.of_any},
                .transfer_if_split = transfers.of_split,
                .waiting = static_cast<double>(router.waiting())};
  reported = traffic;
  double reuse = 0;
  for (const routing::Replica* replica : router.replicas()) reuse += replica->reused_tokens;
  for (const routing::Replica* replica : router.replicas()) {
    const double step = replica->latency.seconds_per_step(0);
    const double limit = replica->limit > 0 ? replica->limit : default_max_running;
    demand.running += replica->in_flight;
    demand.replicas.push_back({.name = name_of(*replica),
                               .per_prefill_token = replica->latency.seconds_per_prefill_token(),
                               .per_step = step,
                               .per_context_token = replica->latency.seconds_per_step(1) - step,
                               .max_running = std::min(limit, replica->max_running.value_or(limit)),
                               .cache_tokens = replica->prefixes.capacity(),
                               .in_flight = static_cast<double>(replica->in_flight),
                               .reuse_share = reuse > 0 ? replica->reused_tokens / reuse : 0,
                               .stalled_seconds = replica->has_reported() ? to_seconds(replica->stall.overdue()) : 0,
                               .has_answered = replica->has_answered});
  }
  return demand;
}

}  // namespace davit::scaling
