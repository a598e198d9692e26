#include "cli/support/limit_options.hpp"

#include <cmath>

namespace davit::cli {

void LimitOptions::add_options(Command& command) {
  command.number("--max-concurrent", max_concurrency, 0, INT32_MAX, "Requests at once; 0 for any number");
  command.number("--requests-per-minute", requests_per_minute, 0, INT32_MAX, "Requests a minute");
  command.number("--tokens-per-minute", tokens_per_minute, 0, INT32_MAX, "Prompt and output tokens a minute");
  command.option("--budget", budgets, "Such as 5Mtokens/month, 20usd/day, 1Gtokens/total or none; may be repeated")
      .shown_as("BUDGET");
}

Result<> LimitOptions::apply_to(gateway::Limits& limits) const {
  if (max_concurrency >= 0) limits.max_concurrency = max_concurrency;
  if (requests_per_minute >= 0) limits.requests_per_minute = requests_per_minute;
  if (tokens_per_minute >= 0) limits.tokens_per_minute = tokens_per_minute;
  if (budgets.empty()) return {};
  auto parsed = gateway::parse_budgets(budgets == Strings{"none"} ? Strings() : budgets);
  if (!parsed) return fail(Code::misuse, "--budget: {}", parsed.error().text());
  limits.budgets = std::move(*parsed);
  return {};
}

Strings limit_cells(const gateway::Limits& limits, const usage::Spending& spending) {
  const auto limit = [](std::uint32_t amount) { return amount == 0 ? "-" : std::to_string(amount); };
  Strings budgets;
  for (const gateway::Budget& budget : limits.budgets) {
    const double spent = gateway::Amount::of(spending.in(budget.period, WallClock::now())).*budget.unit;
    budgets.push_back(
        fmt::format("{} ({:.0f}%)", budget.text, budget.limit > 0 ? std::floor(100 * spent / budget.limit) : 100));
  }
  return {limit(limits.max_concurrency), limit(limits.requests_per_minute), limit(limits.tokens_per_minute),
          budgets.empty() ? "-" : join(budgets, ",")};
}

}  // namespace davit::cli
