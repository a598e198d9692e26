#include "gateway/server/usage_api.hpp"

namespace davit::gateway {
namespace {

Json describe_counts(const usage::Counts& counts) {
  return {{"requests", counts.requests},
          {"errors", counts.errors},
          {"prompt_tokens", counts.prompt_tokens},
          {"cached_tokens", counts.cached_tokens},
          {"output_tokens", counts.output_tokens},
          {"gpu_seconds", counts.gpu_seconds},
          {"cost", counts.cost}};
}

Json describe_budget(const Budget& budget, const usage::Spending& spending, WallTime now) {
  const bool is_tokens = budget.unit == &Amount::tokens;
  const auto amount = [&](double value) {
    return is_tokens ? Json(static_cast<std::uint64_t>(std::min(value, 1e19))) : Json(value);
  };
  const double spent = Amount::of(spending.in(budget.period, now)).*budget.unit;
  const std::optional<WallTime> renewal = budget.renewal(now);
  return {{"budget", budget.text},
          {"unit", is_tokens ? "tokens" : "money"},
          {"limit", amount(budget.limit)},
          {"spent", amount(spent)},
          {"remaining", amount(std::max(0.0, budget.limit - spent))},
          {"renews", renewal ? Json(format_time(*renewal)) : Json()}};
}

void add_limits(const Account::Status& status, std::string_view scope, WallTime now, Json& answer) {
  for (const Budget& budget : status.limits.budgets) {
    answer["budgets"].emplace_back(describe_budget(budget, status.spending, now))["scope"] = scope;
  }
  for (const auto& [unit, limit, left] :
       {std::tuple("requests", status.limits.requests_per_minute, status.requests_left),
        {"tokens", status.limits.tokens_per_minute, status.tokens_left}}) {
    if (limit == 0) continue;
    answer["rate_limits"].push_back({{"scope", scope},
                                     {"unit", unit},
                                     {"per_minute", limit},
                                     {"remaining", static_cast<std::uint32_t>(std::max(0.0, left))}});
  }
}

}  // namespace

HttpResult<std::string> describe_usage(const Caller* caller) {
  if (caller == nullptr || caller->is_administrator) {
    return refuse(404, "no_key", "this route tells of the caller's key, and there is none; `davit usage` tells of all");
  }
  const WallTime now = WallClock::now();
  const ApiKey& key = caller->key;
  const Account::Status own = caller->account->status(Clock::now(), caller->own_limits());
  Json answer{{"object", "usage"},
              {"key", key.id},
              {"name", key.name},
              {"team", key.team},
              {"expires", key.expires ? Json(format_time(*key.expires)) : Json()},
              {"day", describe_counts(own.spending.in(usage::Period::day, now))},
              {"month", describe_counts(own.spending.in(usage::Period::month, now))},
              {"total", describe_counts(own.spending.total)},
              {"budgets", Json::array()},
              {"rate_limits", Json::array()}};
  add_limits(own, "key", now, answer);
  add_limits(caller->team_account->status(Clock::now()), "team", now, answer);
  return to_text(answer);
}

}  // namespace davit::gateway
