#include "base/quantity.hpp"

#include <array>
#include <cmath>
#include <optional>

#include "base/text.hpp"

namespace davit {
namespace {

std::string_view without_plus(std::string_view text) { return text.substr(text.starts_with('+') ? 1 : 0); }

// Arithmetic would round twice, and 16.1k must equal 16100.
std::optional<double> times_ten_to(std::string_view number, int exponent) {
  return parse_number<double>(fmt::format("{}e{}", number, exponent));
}

std::optional<double> apply_suffix(std::string_view number, std::string_view suffix) {
  constexpr std::string_view binary = "KMGTPE";
  constexpr std::string_view decimal = "num kMGTPE";
  const auto plain = parse_number<double>(number);
  if (!plain || suffix.empty()) return plain;
  if (suffix.size() == 2 && suffix[1] == 'i' && binary.contains(suffix[0])) {
    return std::ldexp(*plain, 10 * static_cast<int>(binary.find(suffix[0]) + 1));
  }
  if (suffix.size() == 1 && suffix != " " && decimal.contains(suffix[0])) {
    return times_ten_to(number, 3 * static_cast<int>(decimal.find(suffix[0])) - 9);
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  const auto exponent = parse_number<std::int16_t>(without_plus(suffix.substr(1)));
  return exponent ? times_ten_to(number, *exponent) : std::nullopt;
}

}  // namespace

Result<double> parse_quantity(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("+-.0123456789"), text.size());
  const auto amount = apply_suffix(without_plus(text.substr(0, digits)), text.substr(digits));
  if (amount && std::isfinite(*amount)) return *amount;
  return fail(Code::invalid, "\"{}\" is not a quantity", shorten(text, 64)).next_step("write it like 2, 500m or 4Gi");
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:g} {}", std::round(amount * 10) / 10, units[unit]);
}

}  // namespace davit
