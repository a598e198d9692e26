// Usage records as bytes. usage.proto has the format.
#pragma once

#include "usage/records.hpp"

namespace davit::usage {

std::string encode(const Journal& journal);
std::string encode(const DayTotals& totals);
std::string encode(const SpendingShard& shard);

// No bytes are an empty record. A newer format is refused.
Result<> decode(std::string_view bytes, Journal& into);
Result<> decode(std::string_view bytes, SpendingShard& into);
Result<> decode(std::string_view bytes, DayTotals& into);

// Reads many days quickly: each row goes to `on_row`, with its labels as positions in the list that `on_names` got.
struct RowReader {
  std::function<void(std::span<const std::string_view>)> on_names;
  std::function<void(const Labels<std::uint32_t>&, const Counts&)> on_row;
};
// `into` gets all but the rows.
Result<> decode(std::string_view bytes, DayTotals& into, const RowReader& reader);

}  // namespace davit::usage
