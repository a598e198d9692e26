// JSON for the control plane. Objects come from users and other programs, so these readers never throw: a value that
// is missing, or of another type, reads as empty.
#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/text.hpp"

namespace davit {

using Json = nlohmann::json;
using StringMap = std::map<std::string, std::string, std::less<>>;

// Empty if there is none.
const std::string& value_of(const StringMap& map, std::string_view key);

// Copying, comparing and printing JSON all recurse, so nesting is bounded where it is read.
inline constexpr int max_nesting = 100;

Result<Json> parse_json(std::string_view text);
Result<Json> parse_message_pack(std::string_view bytes);
// Bytes that are not UTF-8 become replacement characters.
std::string to_text(const Json& value, int indent = -1);
// A string as it is; anything else as JSON.
std::string plain_text(const Json& value);

// One member, whose key may hold dots.
const Json& member(const Json& object, std::string_view key);
// The value at a dotted path such as "spec.worker.image". The empty path is the value itself.
const Json& at(const Json& root, std::string_view path);

const std::string& text_at(const Json& root, std::string_view path = {});
std::string text_at_or(const Json& root, std::string_view path, std::string_view fallback);
std::int64_t integer_at(const Json& root, std::string_view path, std::int64_t fallback = 0);
bool flag_at(const Json& root, std::string_view path, bool fallback = false);
const Json::array_t& list_at(const Json& root, std::string_view path = {});
const Json::object_t& members_at(const Json& root, std::string_view path = {});
Strings strings_at(const Json& root, std::string_view path = {});
StringMap string_map_at(const Json& root, std::string_view path = {});
// A quantity written as a number or as a string.
std::optional<double> as_quantity(const Json& value);

// The item of a list whose member `key` is the string `value`; null if there is none.
const Json& find_item(const Json::array_t& list, std::string_view key, std::string_view value);

// The place at a dotted path, for writing. Whatever on the way is not an object becomes one.
Json& place_at(Json& root, std::string_view path);
// Sets a member, or removes it when the value is null or an empty string, list or object.
void set_unless_empty(Json& object, const std::string& key, Json value);

}  // namespace davit
