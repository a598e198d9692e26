#include <algorithm>
#include <array>
#include <cmath>

#include "base/yaml.hpp"

namespace davit::yaml {
namespace {

bool is_any(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

std::optional<std::int64_t> parse_integer(std::string_view digits) {
  static constexpr std::array<std::pair<std::string_view, int>, 4> bases{{{"0x", 16}, {"0b", 2}, {"0o", 8}, {"0", 8}}};
  int base = 10;
  for (const auto& [prefix, radix] : bases) {
    if (digits.size() > prefix.size() && digits.starts_with(prefix)) {
      digits.remove_prefix(prefix.size());
      base = radix;
      break;
    }
  }
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc{} || end != digits.end() || value < 0) return std::nullopt;
  return value;
}

std::optional<Json> parse_numeric(std::string_view text) {
  const int sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  if (text.find_first_of(".0123456789") != 0) return std::nullopt;
  std::string digits(text);
  std::erase(digits, '_');

  if (const auto integer = parse_integer(digits)) return Json(sign * *integer);
  const auto real = parse_number<double>(digits);
  if (!real) return std::nullopt;
  // kubectl passes numbers on as JSON, where 1e3 and 2.0 have become integers.
  if (*real == std::floor(*real) && *real < 0x1p63) return Json(sign * static_cast<std::int64_t>(*real));
  return Json(sign * *real);
}

}  // namespace

Json resolve_scalar(std::string_view text) {
  if (is_any(text, {"", "~", "null", "Null", "NULL"})) return nullptr;
  if (is_any(text, {"true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON"})) return true;
  if (is_any(text, {"false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF"})) return false;
  return parse_numeric(text).value_or(Json(text));
}

}  // namespace davit::yaml
