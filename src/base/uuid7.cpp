#include "base/uuid7.hpp"

#include <charconv>
#include <random>

#include "base/encoding.hpp"

namespace davit {
namespace {

std::mt19937_64 seeded_generator() {
  const std::string bytes = random_bytes(32);
  std::seed_seq seed(bytes.begin(), bytes.end());
  return std::mt19937_64(seed);
}

}  // namespace

std::string make_uuid7(WallTime time) {
  thread_local std::mt19937_64 random = seeded_generator();
  const std::uint64_t milliseconds = time.time_since_epoch() / 1ms;
  const std::uint64_t high = random();
  return fmt::format("{:08x}-{:04x}-7{:03x}-{:04x}-{:012x}", milliseconds >> 16, milliseconds & 0xFFFF, high >> 52,
                     0x8000 | (high & 0x3FFF), random() >> 16);
}

std::optional<WallTime> time_of_uuid7(std::string_view uuid) {
  if (uuid.size() != 36 || uuid.substr(13, 2) != "-7") return std::nullopt;
  const std::string digits = fmt::format("{}{}", uuid.substr(0, 8), uuid.substr(9, 4));
  std::int64_t milliseconds = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), milliseconds, 16);
  if (!is_hex(digits, 12) || milliseconds > WallTime::duration::max() / 1ms) return std::nullopt;
  return WallTime(1ms * milliseconds);
}

}  // namespace davit
