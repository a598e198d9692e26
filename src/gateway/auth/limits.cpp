#include "gateway/auth/limits.hpp"

#include "base/pattern.hpp"
#include "base/quantity.hpp"

namespace davit::gateway {

Result<Budget> Budget::parse(std::string_view text) {
  const auto [amount, period] = cut(trim(text), '/');
  const auto number_in = [amount](std::string_view form) {
    return find_pattern(trim(amount), fmt::format(fmt::runtime(form), R"((\d{1,15}(?:\.\d{1,12})?[kKMG]?))"));
  };
  // Davit converts no currency, so its name only tells money from tokens.
  std::optional<std::string> number = number_in("^{} ?(?i:tokens)$");
  Budget budget{.text = std::string(trim(text)), .unit = number ? &Amount::tokens : &Amount::cost};
  if (!number) number = number_in("^[$€£¥]{}$");
  if (!number) number = number_in("^{} ?(?i:usd|eur|gbp|jpy|cny|inr|money)$");
  if (period == "day") budget.period = usage::Period::day;
  if (period == "month") budget.period = usage::Period::month;
  if (!number || (text.contains('/') && budget.period == usage::Period::total && period != "total")) {
    return fail(Code::invalid, "\"{}\" is not a budget", shorten(text, 80))
        .next_step("write it like 5Mtokens/month, 20usd/day or 1Gtokens/total");
  }
  budget.limit = TRY(parse_quantity(replace_pattern(*number, "K", "k")));
  return budget;
}

std::optional<WallTime> Budget::renewal(WallTime now) const {
  if (period == usage::Period::total) return std::nullopt;
  return period == usage::Period::day ? usage::day_of(now) + std::chrono::days(1)
                                      : usage::month_of(usage::day_of(now), 1);
}

Result<std::vector<Budget>> parse_budgets(const Strings& texts) {
  std::vector<Budget> budgets;
  for (const std::string& text : texts) {
    Budget budget = TRY(Budget::parse(text));
    for (const Budget& other : budgets) {
      if (other.unit != budget.unit || other.period != budget.period) continue;
      return fail(Code::invalid, "the budgets {} and {} limit the same thing", other.text, budget.text);
    }
    budgets.push_back(std::move(budget));
  }
  return budgets;
}

Result<Limits> Limits::read(const Json& stored) {
  const auto count = [&](std::string_view field) { return static_cast<std::uint32_t>(integer_at(stored, field)); };
  std::vector<Budget> budgets = TRY(parse_budgets(strings_at(stored, "budgets")));
  return Limits{count("maxConcurrency"), count("requestsPerMinute"), count("tokensPerMinute"), std::move(budgets)};
}

Json Limits::write() const {
  Strings texts;
  for (const Budget& budget : budgets) texts.push_back(budget.text);
  return {{"maxConcurrency", max_concurrency},
          {"requestsPerMinute", requests_per_minute},
          {"tokensPerMinute", tokens_per_minute},
          {"budgets", texts}};
}

}  // namespace davit::gateway
