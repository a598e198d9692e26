#include "api/prices.hpp"

namespace davit::api {
namespace {

Result<double> parse_price(std::string_view text) {
  constexpr double highest = 1e9;
  if (const auto price = parse_number<double>(trim(text)); price >= 0 && price <= highest) return *price;
  return fail(Code::invalid, "\"{}\" is not a price", shorten(text, 80)).next_step("write a number, such as 1.25");
}

}  // namespace

Result<std::optional<TokenPrices>> TokenPrices::parse(std::string_view text) {
  if (trim(text).empty()) return std::nullopt;
  std::map<std::string_view, double> given;
  for (const std::string_view item : split(text, ',')) {
    const std::string_view name = trim(cut(item, '=').first);
    if ((name != "prompt" && name != "cached" && name != "output") || given.contains(name)) {
      return fail(Code::invalid, "\"{}\" is not a list of prices", shorten(text, 80))
          .next_step("write those of a million tokens like prompt=0.15,cached=0.015,output=0.6");
    }
    given[name] = TRY(parse_price(cut(item, '=').second)) / 1e6;
  }
  given.try_emplace("cached", given["prompt"]);
  return TokenPrices{given["prompt"], given["cached"], given["output"]};
}

Result<InstancePrices> parse_instance_prices(const Strings& texts) {
  InstancePrices prices;
  for (const std::string& text : texts) {
    const auto [type, price] =
        text.contains('=') ? cut(text, '=') : std::pair<std::string_view, std::string_view>("", text);
    prices[std::string(trim(type))] = TRY(parse_price(price));
  }
  return prices;
}

}  // namespace davit::api
