// The flags for the limits of a key or a team. What is not given stays as it is.
#pragma once

#include "cli/support/command.hpp"
#include "gateway/auth/limits.hpp"

namespace davit::cli {

struct LimitOptions {
  // Negative if not given.
  std::int64_t max_concurrency = -1;
  std::int64_t requests_per_minute = -1;
  std::int64_t tokens_per_minute = -1;
  Strings budgets;

  void add_options(Command& command);
  [[nodiscard]] Result<> apply_to(gateway::Limits& limits) const;
};

// For a table: the limits, and then each budget with how much of it is spent.
inline const Strings limit_headings{"AT ONCE", "REQUESTS/MIN", "TOKENS/MIN", "BUDGETS"};
Strings limit_cells(const gateway::Limits& limits, const usage::Spending& spending);

}  // namespace davit::cli
