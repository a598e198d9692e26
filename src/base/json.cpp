#include "base/json.hpp"

#include <algorithm>

#include "base/quantity.hpp"

namespace davit {
namespace {

const Json null_value;

bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= max_nesting; ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return depth > max_nesting;
}

// The library's own way of finding whether input is well formed, with a bound on its recursion.
struct DepthCheck : nlohmann::detail::json_sax_acceptor<Json> {
  int depth = 0;

  bool start_object(size_t /*size*/) { return ++depth <= max_nesting; }
  bool start_array(size_t /*size*/) { return ++depth <= max_nesting; }
  bool end_object() { return depth-- > 0; }
  bool end_array() { return depth-- > 0; }
};

template <class T>
const T& typed_at(const Json& root, std::string_view path) {
  static const T empty;
  const T* value = at(root, path).get_ptr<const T*>();
  return value == nullptr ? empty : *value;
}

}  // namespace

Result<Json> parse_message_pack(std::string_view bytes) {
  DepthCheck check;
  if (!Json::sax_parse(bytes, &check, Json::input_format_t::msgpack)) {
    return fail(Code::invalid, "it is not MessagePack");
  }
  return Json::from_msgpack(bytes, true, false);
}

Result<Json> parse_json(std::string_view text) {
  if (nests_too_deeply(text)) return fail(Code::invalid, "JSON is nested more than {} levels deep", max_nesting);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    // The message opens with the library's own error id and closes with an excerpt, which may hold a secret.
    const std::string_view reason = cut(error.what(), ' ').second;
    return fail(Code::invalid, "not valid JSON: {}", reason.substr(0, reason.find("; last read")));
  }
}

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string plain_text(const Json& value) { return value.is_string() ? text_at(value) : to_text(value); }

const Json& member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? null_value : *found;
}

const Json& at(const Json& root, std::string_view path) {
  const Json* value = &root;
  while (!path.empty()) {
    const auto [key, rest] = cut(path, '.');
    value = &member(*value, key);
    path = rest;
  }
  return *value;
}

const std::string& text_at(const Json& root, std::string_view path) { return typed_at<std::string>(root, path); }

std::string text_at_or(const Json& root, std::string_view path, std::string_view fallback) {
  const std::string& text = text_at(root, path);
  return text.empty() ? std::string(fallback) : text;
}

std::int64_t integer_at(const Json& root, std::string_view path, std::int64_t fallback) {
  const Json& value = at(root, path);
  return value.is_number_integer() ? value.get<std::int64_t>() : fallback;
}

bool flag_at(const Json& root, std::string_view path, bool fallback) {
  const Json& value = at(root, path);
  return value.is_boolean() ? value.get<bool>() : fallback;
}

const Json::array_t& list_at(const Json& root, std::string_view path) { return typed_at<Json::array_t>(root, path); }

const Json::object_t& members_at(const Json& root, std::string_view path) {
  return typed_at<Json::object_t>(root, path);
}

Strings strings_at(const Json& root, std::string_view path) {
  Strings strings;
  for (const Json& item : list_at(root, path)) strings.push_back(text_at(item));
  return strings;
}

StringMap string_map_at(const Json& root, std::string_view path) {
  StringMap map;
  for (const auto& [key, value] : members_at(root, path)) map.emplace(key, text_at(value));
  return map;
}

std::optional<double> as_quantity(const Json& value) {
  if (value.is_number()) return value.get<double>();
  const auto amount = parse_quantity(text_at(value));
  return amount ? std::optional(*amount) : std::nullopt;
}

const Json& find_item(const Json::array_t& list, std::string_view key, std::string_view value) {
  const auto found = std::ranges::find_if(list, [&](const Json& item) { return text_at(item, key) == value; });
  return found == list.end() ? null_value : *found;
}

Json& place_at(Json& root, std::string_view path) {
  Json* place = &root;
  for (const std::string_view key : split(path, '.')) {
    if (!place->is_object()) *place = Json::object();
    place = &(*place)[std::string(key)];
  }
  return *place;
}

void set_unless_empty(Json& object, const std::string& key, Json value) {
  if (value.is_string() ? !text_at(value).empty() : !value.empty()) {
    object[key] = std::move(value);
  } else if (object.is_object()) {
    object.erase(key);
  }
}

const std::string& value_of(const StringMap& map, std::string_view key) {
  static const std::string none;
  const auto found = map.find(key);
  return found == map.end() ? none : found->second;
}

}  // namespace davit
