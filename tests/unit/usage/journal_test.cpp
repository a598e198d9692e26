#include "usage/journal.hpp"

#include <random>

#include "base/encoding.hpp"
#include "base/gzip.hpp"
#include "support.hpp"
#include "usage/report.hpp"

namespace davit::usage {
namespace {

using testing::AllOf, testing::Each, testing::IsEmpty, testing::Key, testing::StartsWith;

const Day today = day_of(WallClock::now());
const Labels<std::string> searching{"prod", "search", "k1", "chat"};
const Labels<std::string> idling{"prod", "(idle)", "(idle)", "chat"};

// Of its writes, some fail before they take effect, and some after.
class UnreliableStore final : public Store {
 public:
  [[nodiscard]] Result<std::string> get(const RecordName& name) const override { return real->get(name); }
  [[nodiscard]] Result<StringMap> list(std::string_view kind, std::optional<Day> since) const override {
    return real->list(kind, since);
  }
  [[nodiscard]] Result<> put(const RecordName& name, std::string_view bytes) const override {
    EXPECT_LE(bytes.size(), max_record_bytes);
    return attempt([&] { return real->put(name, bytes); });
  }
  [[nodiscard]] Result<> update(const RecordName& name, const Change& change) const override {
    return attempt([&] { return real->update(name, change); });
  }
  [[nodiscard]] Result<> remove(const RecordName& name) const override {
    return attempt([&] { return real->remove(name); });
  }

  ScratchFolder folder;
  std::unique_ptr<Store> real = Store::in_folder(folder / "usage");
  bool fails = false;

 private:
  Result<> attempt(const std::function<Result<>()>& write) const {
    const auto lot = fails ? random_() % 6 : 2;
    if (lot > 0) TRY(write());
    if (lot > 1) return {};
    return fail(Code::unavailable, "it is away");
  }

  mutable std::mt19937 random_{1};
};

void expect_no_damage(const Error& error) { ADD_FAILURE() << error.text(); }

Counts total_in(const Store& store, Labels<bool> by = {}, const Labels<std::string>& wanted = {}) {
  const std::vector<ReportRow> rows = report(store, {Day(), today, by}, expect_no_damage).value();
  const auto row = std::ranges::find(rows, wanted, &ReportRow::labels);
  return row == rows.end() ? Counts() : row->counts;
}

TEST(Journal, NothingIsLostOrCountedTwiceWhereverAWriteFailsAndWhoeverMerges) {
  UnreliableStore store;
  store.fails = true;
  std::array writers{JournalWriter(store), JournalWriter(store)};
  std::int64_t requests = 0;
  for (int turn = 0; turn < 60; ++turn) {
    JournalWriter& writer = writers.at(turn % 2);
    writer.append({.day = today - std::chrono::days(turn % 3), .rows = {{searching, {.requests = turn}}}});
    requests += turn;
    do {
      if (turn % 5 == 0) std::ignore = writer.merge();
      if (turn % 7 == 0) std::ignore = merge_abandoned_journals(store, WallClock::now());
    } while (!writer.write());
    ASSERT_EQ(total_in(store).requests, requests);
    SpendingByAccount spending = read_spending(store, expect_no_damage).value();
    ASSERT_THAT((std::array{spending["k1"].total.requests, spending["team/search"].total.requests}), Each(requests));
  }
  store.fails = false;
  EXPECT_TRUE(merge_abandoned_journals(store, WallClock::now()));
  EXPECT_THAT(read_journals(store, expect_no_damage).value(), IsEmpty());
  EXPECT_EQ(total_in(store).requests, requests);
}

TEST(Journal, TimeThatSeveralGatewaysSawCountsOnceAndIdleIsWhatIsLeft) {
  const UnreliableStore store;
  for (const auto& [from, to] : {std::pair(0, 10), {20, 30}, {5, 25}, {0, 30}}) {
    JournalWriter writer(store);
    writer.append({.day = today,
                   .rows = {{searching, {.requests = 1, .gpu_seconds = 3}}, {idling, {.gpu_seconds = -3}}},
                   .running = {{idling, {.gpu_seconds = 2.0 * (to - from)}}},
                   .interval = {today + from * 1s, today + to * 1s}});
    EXPECT_TRUE(writer.write() && (from == 5 || writer.merge()));
  }
  EXPECT_DOUBLE_EQ(total_in(store).gpu_seconds, 60);
  EXPECT_DOUBLE_EQ(total_in(store, {.team = true}, {.team = "(idle)"}).gpu_seconds, 48);
  EXPECT_DOUBLE_EQ(total_in(store, {.model = true}, {.model = "(idle)"}).gpu_seconds, 48);
}

TEST(Journal, ADayThatOutgrowsItsRecordLosesTheNamesOfItsSmallestKeysAndNoCount) {
  const UnreliableStore store;
  Segment segment{.day = today, .rows = {{searching, {.requests = 1, .output_tokens = 1000}}}};
  for (int i = 0; i < 12'000; ++i) {
    segment.rows[{"prod", "ads", "corp:" + to_hex(random_bytes(80)), "chat"}] = {.requests = 1, .output_tokens = 1};
  }
  JournalWriter writer(store);
  writer.append(segment);
  EXPECT_TRUE(writer.write() && writer.merge());
  EXPECT_LE(store.get({day_kind, format_day(today)})->size(), max_record_bytes);
  EXPECT_EQ(total_in(store, {.team = true, .model = true}, {.team = "ads", .model = "chat"}).requests, 12'000);
  EXPECT_EQ(total_in(store, {.key = true}, {.key = "k1"}).output_tokens, 1000);
  EXPECT_GT(total_in(store, {.key = true}, {.key = "(other)"}).requests, 0);
}

TEST(Journal, ThirteenWholeMonthsAreKeptAndSpendingForGood) {
  const UnreliableStore store;
  JournalWriter writer(store);
  const Day oldest = month_of(today, -13);
  for (const Day day : {oldest - std::chrono::days(1), oldest}) {
    writer.append({.day = day, .rows = {{searching, {.requests = 1}}}});
  }
  EXPECT_TRUE(writer.write() && writer.merge() && remove_old_days(store, today));
  EXPECT_THAT(store.list(day_kind, {}).value(), ElementsAre(Key(format_day(oldest))));
  EXPECT_EQ(read_spending(store, expect_no_damage)->at("k1").total.requests, 2);
}

TEST(Journal, ARecordThatIsNewerOrDamagedIsNamedAndLeftAsItIs) {
  const UnreliableStore store;
  const RecordName name{day_kind, format_day(today)};
  for (const auto& [bytes, cause] : {std::pair(gzip("\x08\x02"), "a newer Davit"), {"garbage", "damaged"}}) {
    EXPECT_TRUE(store.put(name, bytes));
    JournalWriter writer(store);
    writer.append({.day = today, .rows = {{searching, {.requests = 1}}}});
    EXPECT_TRUE(writer.write());
    EXPECT_THAT(writer.merge().error().message, AllOf(StartsWith(name.text()), HasSubstr(cause)));
    EXPECT_EQ(store.get(name), bytes);
  }
}

TEST(Spending, ADayAndAMonthStartAgainAndALateCountGoesToItsOwn) {
  const auto at = [](const char* text) { return *parse_time(text); };
  const auto requests = [](const Spending& spending, WallTime now) {
    return std::array{spending.in(Period::day, now).requests, spending.in(Period::month, now).requests,
                      spending.in(Period::total, now).requests};
  };
  Spending spending;
  spending.add({.requests = 1}, at("2027-01-30T23:59:59Z"));
  spending.add({.requests = 10}, at("2027-01-31T00:00:00Z"));
  EXPECT_THAT(requests(spending, at("2027-01-31T23:59:59Z")), ElementsAre(10, 11, 11));
  EXPECT_THAT(requests(spending, at("2027-02-01T00:00:00Z")), ElementsAre(0, 0, 11));
  const Spending in_january = spending;
  spending.add({.requests = 2}, at("2027-02-01T00:00:01Z"));
  spending.add({.requests = 100}, at("2027-01-31T12:00:00Z"));
  spending.raise_to(in_january);
  EXPECT_THAT(requests(spending, at("2027-02-01T09:00:00Z")), ElementsAre(2, 2, 113));
}

}  // namespace
}  // namespace davit::usage
