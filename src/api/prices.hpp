// What serving costs, in whatever currency the administrator counts in.
#pragma once

#include "base/object.hpp"

namespace davit::api {

inline constexpr std::string_view token_prices_annotation = "davit.dev/token-prices";

// Each is for one token.
struct TokenPrices {
  double prompt = 0;
  double cached = 0;
  double output = 0;

  // From those for a million, as in "prompt=0.15,cached=0.015,output=0.6". Empty text has none.
  static Result<std::optional<TokenPrices>> parse(std::string_view text);
  bool operator==(const TokenPrices&) const = default;
};

// For an hour, by instance type. That of the empty name is for any other type.
using InstancePrices = std::map<std::string, double, std::less<>>;

// Each is "TYPE=PRICE" or "PRICE".
Result<InstancePrices> parse_instance_prices(const Strings& texts);

}  // namespace davit::api
