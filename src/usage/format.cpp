#include "usage/format.hpp"

#include <usage.pb.h>

#include <cmath>
#include <unordered_map>

#include "base/gzip.hpp"
#include "base/text.hpp"

namespace davit::usage {
namespace {

constexpr std::uint32_t format = 1;
constexpr size_t max_unpacked_bytes = size_t{64} << 20;

std::int64_t in_units(double amount, double per_one) { return std::llround(std::clamp(amount * per_one, -9e18, 9e18)); }

void append(usage_wire::Columns& wire, const Counts& counts) {
  wire.add_requests(counts.requests);
  wire.add_errors(counts.errors);
  wire.add_prompt_tokens(counts.prompt_tokens);
  wire.add_cached_tokens(counts.cached_tokens);
  wire.add_output_tokens(counts.output_tokens);
  wire.add_gpu_microseconds(in_units(counts.gpu_seconds, 1e6));
  wire.add_cost_billionths(in_units(counts.cost, 1e9));
}

Counts counts_at(const usage_wire::Columns& wire, int i) {
  const auto count = [i](const auto& column) { return std::clamp<std::int64_t>(column[i], 0, Counts::limit); };
  return {count(wire.requests()),
          count(wire.errors()),
          count(wire.prompt_tokens()),
          count(wire.cached_tokens()),
          count(wire.output_tokens()),
          static_cast<double>(wire.gpu_microseconds(i)) / 1e6,
          static_cast<double>(wire.cost_billionths(i)) / 1e9};
}

Failure damaged() { return fail(Code::invalid, "it is damaged").next_step("restore it from a backup, or delete it"); }

Result<> check_lengths(int length, std::initializer_list<int> lengths) {
  if (std::ranges::count(lengths, length) != std::ssize(lengths)) return damaged();
  return {};
}

Result<> check_lengths(int length, const usage_wire::Columns& wire) {
  return check_lengths(length,
                       {wire.requests_size(), wire.errors_size(), wire.prompt_tokens_size(), wire.cached_tokens_size(),
                        wire.output_tokens_size(), wire.gpu_microseconds_size(), wire.cost_billionths_size()});
}

void write_rows(const Rows& rows, usage_wire::Rows& wire) {
  std::unordered_map<std::string_view, std::uint32_t> positions;
  const auto position_of = [&](const std::string& name) {
    const auto [known, is_new] = positions.try_emplace(name, positions.size());
    if (is_new) wire.add_names(name);
    return known->second;
  };
  for (const auto& [labels, counts] : rows) {
    wire.add_ns(position_of(labels.ns));
    wire.add_team(position_of(labels.team));
    wire.add_key(position_of(labels.key));
    wire.add_model(position_of(labels.model));
    append(*wire.mutable_counts(), counts);
  }
}

Result<> read_rows(const usage_wire::Rows& wire, const RowReader& reader) {
  TRY(check_lengths(wire.ns_size(), {wire.team_size(), wire.key_size(), wire.model_size()}));
  TRY(check_lengths(wire.ns_size(), wire.counts()));
  const std::vector<std::string_view> names(wire.names().begin(), wire.names().end());
  reader.on_names(names);
  for (int i = 0; i < wire.ns_size(); ++i) {
    const Labels<std::uint32_t> row{wire.ns(i), wire.team(i), wire.key(i), wire.model(i)};
    if (std::max({row.ns, row.team, row.key, row.model}) >= names.size()) return damaged();
    reader.on_row(row, counts_at(wire.counts(), i));
  }
  return {};
}

RowReader adding_to(Rows& rows) {
  const auto names = std::make_shared<Strings>();
  return {[names](std::span<const std::string_view> given) { names->assign(given.begin(), given.end()); },
          [names, &rows](const Labels<std::uint32_t>& row, const Counts& counts) {
            const Strings& name = *names;
            rows.emplace_hint(rows.end(), Labels{name[row.ns], name[row.team], name[row.key], name[row.model]}, counts);
          }};
}

WallTime time_of(std::int64_t count, Duration unit) {
  return WallTime(std::clamp<std::int64_t>(count, 0, 7'000'000'000s / unit) * unit);
}

void write_interval(const Interval& interval, usage_wire::Interval& wire) {
  wire.set_from(interval.from.time_since_epoch() / 1ms);
  wire.set_to(interval.to.time_since_epoch() / 1ms);
}

Interval read_interval(const usage_wire::Interval& wire) {
  return {time_of(wire.from(), 1ms), time_of(wire.to(), 1ms)};
}

void write_marks(const Marks& marks, auto& wire) {
  for (const auto& [run, number] : marks.by_run) {
    usage_wire::Mark& mark = *wire.add_marks();
    mark.set_run(run);
    mark.set_number(number);
  }
}

Marks read_marks(const auto& wire) {
  Marks marks;
  for (const usage_wire::Mark& mark : wire.marks()) marks.by_run[mark.run()] = mark.number();
  return marks;
}

std::string pack(auto& wire) {
  wire.set_format(format);
  return gzip(wire.SerializeAsString());
}

Result<> unpack(std::string_view bytes, auto& wire) {
  if (bytes.empty()) return {};
  const Result<std::string> text = gunzip(bytes, max_unpacked_bytes);
  const bool is_whole = text && wire.ParseFromString(*text);
  if (wire.format() > format) {
    return fail(Code::invalid, "it was written by a newer Davit (format {})", wire.format()).next_step("upgrade");
  }
  if (!is_whole || wire.format() != format) return damaged();
  return {};
}

}  // namespace

std::string encode(const Journal& journal) {
  usage_wire::Journal wire;
  wire.set_run(journal.run);
  for (const Segment& segment : journal.segments) {
    usage_wire::Segment& item = *wire.add_segments();
    item.set_number(segment.number);
    item.set_day(static_cast<std::int32_t>(segment.day.time_since_epoch().count()));
    write_rows(segment.rows, *item.mutable_rows());
    write_rows(segment.running, *item.mutable_running());
    write_interval(segment.interval, *item.mutable_interval());
  }
  return pack(wire);
}

Result<> decode(std::string_view bytes, Journal& into) {
  usage_wire::Journal wire;
  TRY(unpack(bytes, wire));
  into.run = wire.run();
  for (const usage_wire::Segment& item : wire.segments()) {
    Segment& segment = into.segments.emplace_back(item.number(), day_of(time_of(item.day(), 24h)));
    segment.interval = read_interval(item.interval());
    TRY(read_rows(item.rows(), adding_to(segment.rows)));
    TRY(read_rows(item.running(), adding_to(segment.running)));
  }
  return {};
}

std::string encode(const DayTotals& totals) {
  usage_wire::DayTotals wire;
  write_marks(totals.marks, wire);
  for (const Interval& interval : totals.covered) write_interval(interval, *wire.add_covered());
  write_rows(totals.rows, *wire.mutable_rows());
  return pack(wire);
}

Result<> decode(std::string_view bytes, DayTotals& into, const RowReader& reader) {
  usage_wire::DayTotals wire;
  TRY(unpack(bytes, wire));
  into.marks = read_marks(wire);
  std::ranges::transform(wire.covered(), std::back_inserter(into.covered), read_interval);
  return read_rows(wire.rows(), reader);
}

Result<> decode(std::string_view bytes, DayTotals& into) { return decode(bytes, into, adding_to(into.rows)); }

std::string encode(const SpendingShard& shard) {
  usage_wire::SpendingShard wire;
  write_marks(shard.marks, wire);
  for (const auto& [account, spending] : shard.accounts) {
    wire.add_accounts(account);
    wire.add_last_used(spending.last_used.time_since_epoch() / 1s);
    append(*wire.mutable_day(), spending.day);
    append(*wire.mutable_month(), spending.month);
    append(*wire.mutable_total(), spending.total);
  }
  return pack(wire);
}

Result<> decode(std::string_view bytes, SpendingShard& into) {
  usage_wire::SpendingShard wire;
  TRY(unpack(bytes, wire));
  TRY(check_lengths(wire.accounts_size(), {wire.last_used_size()}));
  for (const auto* columns : {&wire.day(), &wire.month(), &wire.total()}) {
    TRY(check_lengths(wire.accounts_size(), *columns));
  }
  into.marks = read_marks(wire);
  for (int i = 0; i < wire.accounts_size(); ++i) {
    into.accounts[wire.accounts(i)] = {time_of(wire.last_used(i), 1s), counts_at(wire.day(), i),
                                       counts_at(wire.month(), i), counts_at(wire.total(), i)};
  }
  return {};
}

}  // namespace davit::usage
