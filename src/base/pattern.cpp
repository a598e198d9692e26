#include "base/pattern.hpp"

#include <re2/re2.h>

#include <map>
#include <mutex>
#include <string>

namespace davit {
namespace {

// Patterns come from the program, its embedded schemas and a cluster's administrator, which bounds the cache.
const RE2& compiled(std::string_view pattern) {
  static std::mutex mutex;
  static std::map<std::string, RE2, std::less<>> cache;
  const std::scoped_lock lock(mutex);
  if (const auto found = cache.find(pattern); found != cache.end()) return found->second;
  return cache.try_emplace(std::string(pattern), std::string(pattern)).first->second;
}

}  // namespace

bool matches_pattern(std::string_view text, std::string_view pattern) {
  return RE2::PartialMatch({text.data(), text.size()}, compiled(pattern));
}

std::optional<std::string> find_pattern(std::string_view text, std::string_view pattern) {
  std::string group;
  if (!RE2::PartialMatch({text.data(), text.size()}, compiled(pattern), &group)) return std::nullopt;
  return group;
}

std::string replace_pattern(std::string text, std::string_view pattern, const std::string& replacement) {
  RE2::GlobalReplace(&text, compiled(pattern), replacement);
  return text;
}

}  // namespace davit
