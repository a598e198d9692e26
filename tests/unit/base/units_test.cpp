#include "base/quantity.hpp"
#include "support.hpp"

namespace davit {
namespace {

TEST(Quantity, ReadsEverySuffix) {
  for (const auto& [text, amount] : std::map<std::string, double>{
           {"500m", 0.5}, {"2", 2}, {"1k", 1e3}, {"1.5Gi", 1610612736}, {"1e3", 1e3}, {"1E", 1e18}}) {
    EXPECT_DOUBLE_EQ(parse_quantity(text).value(), amount) << text;
  }
  for (const char* text : {"", "Gi", "1GB", "1 Gi", "nan", "inf"}) EXPECT_FALSE(parse_quantity(text)) << text;
}

TEST(Quantity, IsTheSameInEverySpelling) {
  for (const char* text : {"16.1k", "1.61e4", "16100000m", "+0.0161M"}) {
    EXPECT_EQ(parse_quantity(text).value(), 16100) << text;
  }
}

TEST(Duration, NeedsAUnit) {
  EXPECT_EQ(parse_duration("1h30m").value(), 90min);
  EXPECT_EQ(parse_duration("250ms").value(), 250ms);
  for (const char* text : {"", "30", "-1s", "1w", "99999999999h"}) EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(Time, TakesZonesAndFractionsIntoAccount) {
  EXPECT_EQ(format_precise_time(parse_time("2026-03-01T01:00:00.5+02:00").value_or(WallTime())),
            "2026-02-28T23:00:00.500000000Z");
  EXPECT_FALSE(parse_time("2026-03-01"));
}

TEST(Time, KeepsFarDatesOnTheirSideOfToday) {
  EXPECT_GT(parse_time("9999-12-31T23:59:59Z"), parse_time("2100-01-01T00:00:00Z"));
  EXPECT_LT(parse_time("0001-01-01T00:00:00Z").value_or(WallTime()), WallTime());
}

}  // namespace
}  // namespace davit
