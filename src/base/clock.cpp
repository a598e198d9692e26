#include "base/clock.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <condition_variable>
#include <ctime>
#include <mutex>

namespace davit {
namespace {

std::string date_and_time(WallTime time) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}", fmt::gmtime(WallClock::to_time_t(time)));
}

}  // namespace

std::string format_time(WallTime time) { return date_and_time(time) + 'Z'; }

std::string format_precise_time(WallTime time) {
  return fmt::format("{}.{:09}Z", date_and_time(time), (time.time_since_epoch() % 1s) / 1ns);
}

std::optional<WallTime> parse_time(std::string_view text) {
  const std::string terminated(text);
  std::tm parts{};
  const char* rest = ::strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  const char* const end = terminated.data() + terminated.size();

  double fraction = 0;
  if (*rest == '.') rest = std::from_chars(rest, end, fraction, std::chars_format::fixed).ptr;
  std::tm zone{};
  if (::strptime(rest, "%z", &zone) != end) return std::nullopt;
  // From 1938 to 2191, so that the distance between any two times fits a Duration.
  const auto seconds = std::clamp<std::time_t>(::timegm(&parts) - zone.tm_gmtoff, -1'000'000'000, 7'000'000'000);
  return WallClock::from_time_t(seconds) + from_seconds(fraction);
}

Result<Duration> parse_duration(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, double>, 7> units{
      {{"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}}};
  constexpr double longest_seconds = 1e9;
  if (text == "0") return Duration::zero();

  double seconds = 0;
  std::string_view rest = text;
  do {
    double count = -1;
    rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), count, std::chars_format::fixed).ptr - rest.begin());
    const auto* unit = std::ranges::find_if(units, [&](const auto& known) { return rest.starts_with(known.first); });
    const bool is_sound = unit != units.end() && count >= 0 && count * unit->second < longest_seconds;
    if (!is_sound) {
      return fail(Code::invalid, "\"{}\" is not a duration", text).next_step("write it like 30s, 5m, 1h30m or 90d");
    }
    seconds += count * unit->second;
    rest.remove_prefix(unit->first.size());
  } while (!rest.empty());
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

std::string format_duration(Duration duration) {
  if (duration < 2min) return fmt::format("{}s", std::max(duration, Duration::zero()) / 1s);
  if (duration < 3h) return fmt::format("{}m", duration / 1min);
  if (duration < 48h) return fmt::format("{}h", duration / 1h);
  return fmt::format("{}d", duration / 24h);
}

bool sleep_for(Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

Duration Backoff::next() { return std::exchange(next_, std::min(2 * next_, longest_)); }

}  // namespace davit
