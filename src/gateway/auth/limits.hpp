// What a key, a signed-in caller or a whole team may use.
#pragma once

#include "base/json.hpp"
#include "usage/spending.hpp"

namespace davit::gateway {

// In the two units that a budget can have.
struct Amount {
  double tokens = 0;
  double cost = 0;

  static Amount of(const usage::Counts& counts) { return {static_cast<double>(counts.tokens()), counts.cost}; }
  // Never below zero.
  void add(const Amount& other, double times = 1) {
    *this = {std::max(0.0, tokens + times * other.tokens), std::max(0.0, cost + times * other.cost)};
  }
};

struct Budget {
  // As it was written, such as "5Mtokens/month".
  std::string text;
  double Amount::* unit = &Amount::tokens;
  double limit = 0;
  usage::Period period = usage::Period::total;

  static Result<Budget> parse(std::string_view text);
  // Empty for one that is for good.
  [[nodiscard]] std::optional<WallTime> renewal(WallTime now) const;
};

struct Limits {
  // Zero is no limit.
  std::uint32_t max_concurrency = 0;
  std::uint32_t requests_per_minute = 0;
  std::uint32_t tokens_per_minute = 0;
  // All of them hold.
  std::vector<Budget> budgets;
  // Why they are not known, which admits no one; empty if they are.
  std::string fault;

  // These two use members of an object that may have others.
  static Result<Limits> read(const Json& stored);
  [[nodiscard]] Json write() const;
};

Result<std::vector<Budget>> parse_budgets(const Strings& texts);

}  // namespace davit::gateway
