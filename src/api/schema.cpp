#include "api/schema.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/encoding.hpp"
#include "base/pattern.hpp"

namespace davit::api {
namespace {

bool keeps_unknown_fields(const Json& schema) {
  return schema.is_null() || flag_at(schema, "x-kubernetes-preserve-unknown-fields");
}

std::string_view type_of(const Json& schema) {
  return flag_at(schema, "x-kubernetes-int-or-string") ? "integer or string"
                                                       : std::string_view(text_at(schema, "type"));
}

bool is_whole(const Json& value) {
  constexpr double exact_limit = 1ULL << 53;
  if (!value.is_number_float()) return value.is_number();
  const auto number = value.get<double>();
  return std::abs(number) < exact_limit && std::trunc(number) == number;
}

bool has_type(const Json& value, std::string_view type) {
  if (type == "integer") return is_whole(value);
  if (type == "integer or string") return is_whole(value) || value.is_string();
  return type.empty() || type == value.type_name();
}

std::string with_article(std::string_view type) {
  if (type == "array") return "a list";
  if (type == "object") return "a set of fields";
  if (type == "null") return "nothing";
  return fmt::format("{} {}", type.starts_with('i') ? "an" : "a", type);
}

std::string wrong_type(const Json& value, std::string_view type) {
  const std::string found = fmt::format("expected {}, found {}", with_article(type), with_article(value.type_name()));
  if (type.ends_with("string") && value.is_boolean()) {
    return found + "; YAML reads yes, no, on and off so too: use quotes";
  }
  if (type.ends_with("string") && value.is_number()) {
    return fmt::format("{}; write it in quotes, as \"{}\"", found, to_text(value));
  }
  if (type == "integer" && value.is_number()) return found + " with a fraction; write a whole number";
  if (type == "array") return found + "; begin each item with a dash, or put them in [brackets]";
  if (type == "object") return found + "; write \"name: value\" lines, indented below it";
  if (value.is_structured()) return found + "; write a single value";
  if (type.ends_with("string")) return found + "; put the text in quotes";
  return found + (type == "boolean" ? "; write true or false, without quotes" : "; write digits, without quotes");
}

Strings field_names(const Json& schema) {
  Strings names;
  for (const auto& [name, field] : members_at(schema, "properties")) names.push_back(name);
  return names;
}

// The path from `schema` down to a nested field called `name`: the usual result of wrong indentation.
std::string find_below(const Json& schema, const std::string& name) {
  for (const auto& [key, field] : members_at(schema, "properties")) {
    if (key != "status" && at(field, "properties").contains(name)) return key;
  }
  return {};
}

class Checker {
 public:
  explicit Checker(Problems& problems) : problems_(problems) {}

  void check(const Json& schema, const Json& value, const std::string& path) {
    if (!has_type(value, type_of(schema))) return report(path, wrong_type(value, type_of(schema)));
    if (value.is_object()) return check_object(schema, value, path);
    if (value.is_array()) return check_list(schema, value, path);
    if (value.is_number()) return check_number(schema, value.get<double>(), path);
    if (value.is_string()) return check_text(schema, text_at(value), path);
  }

 private:
  void report(const std::string& path, std::string message) { problems_.push_back({path, std::move(message)}); }

  void check_object(const Json& schema, const Json& value, const std::string& path) {
    std::string guesses;
    for (const auto& [key, item] : members_at(value)) {
      if (const Json& field = member_schema(schema, key); !field.is_null()) {
        if (!item.is_null()) check(field, item, member_path(path, key));
      } else if (!keeps_unknown_fields(schema)) {
        const std::string advice = advise_on_field(schema, key);
        problems_.push_back({path, fmt::format("unknown field \"{}\"; {}", key, advice), key});
        guesses += advice;
      }
    }
    for (const std::string& name : strings_at(schema, "required")) {
      // A misspelt field is one mistake, not two.
      if (!member(value, name).is_null() || guesses.contains('"' + name + "\"?")) continue;
      report(path, fmt::format("missing field \"{}\"; add it, as {}", name,
                               with_article(type_of(member_schema(schema, name)))));
    }
  }

  static std::string advise_on_field(const Json& schema, const std::string& key) {
    if (const std::string parent = find_below(schema, key); !parent.empty()) {
      return fmt::format("it belongs under \"{}\"", parent);
    }
    const Strings names = field_names(schema);
    const std::string guess = did_you_mean(key, names);
    return guess.empty() ? "the fields here are " + join(names, ", ") : guess;
  }

  void check_list(const Json& schema, const Json& list, const std::string& path) {
    const auto size = static_cast<std::int64_t>(list.size());
    if (const auto least = integer_at(schema, "minItems"); size < least) {
      report(path, fmt::format("the list is too short; give at least {}", counted(least, "item")));
    }
    if (const auto most = integer_at(schema, "maxItems", size); size > most) {
      report(path, fmt::format("the list has {} items; give at most {}", size, most));
    }
    const std::string& list_type = text_at(schema, "x-kubernetes-list-type");
    const Strings keys = strings_at(schema, "x-kubernetes-list-map-keys");
    std::set<std::string> seen;
    for (size_t i = 0; i < list.size(); ++i) {
      const std::string item_path = fmt::format("{}[{}]", path, i);
      check(at(schema, "items"), list[i], item_path);
      const Json& name = keys.empty() ? list[i] : member(list[i], keys.front());
      if (!list_type.empty() && !name.is_null() &&
          !seen.insert(to_text(keys.empty() ? name : keys_of(schema, list[i]))).second) {
        report(item_path, fmt::format("{} is in the list twice; remove one", shorten(to_text(name), 80)));
      }
    }
  }

  void check_number(const Json& schema, double number, const std::string& path) {
    const double limit = text_at(schema, "format") == "int32" ? double{INT32_MAX} : HUGE_VAL;
    const double least = as_quantity(at(schema, "minimum")).value_or(-limit);
    const double most = as_quantity(at(schema, "maximum")).value_or(limit);
    if (number < least) report(path, fmt::format("{} is too small; the least allowed is {}", number, least));
    if (number > most) report(path, fmt::format("{} is too large; the most allowed is {}", number, most));
  }

  void check_text(const Json& schema, const std::string& text, const std::string& path) {
    if (const Strings choices = strings_at(schema, "enum");
        !choices.empty() && std::ranges::count(choices, text) == 0) {
      const std::string guess = did_you_mean(text, choices);
      report(path, fmt::format("unknown value \"{}\"; {}", shorten(text, 80),
                               guess.empty() ? "use one of " + join(choices, ", ") : guess));
    }
    const auto length = std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
    if (const auto most = integer_at(schema, "maxLength", length); length > most) {
      report(path, fmt::format("the text has {} characters; shorten it to {}", length, most));
    }
    if (const std::string& pattern = text_at(schema, "pattern"); !pattern.empty() && !matches_pattern(text, pattern)) {
      report(path, fmt::format("\"{}\" does not match {}; {}", shorten(text, 80), pattern,
                               text_at_or(schema, "description", "correct it")));
    }
    if (text_at(schema, "format") == "byte" && !from_base64(text)) {
      report(path, "the value is not base64; encode it, or in a Secret put it under stringData");
    }
  }

  Problems& problems_;
};

}  // namespace

Json keys_of(const Json& list_schema, const Json& item) {
  Json keys = Json::object();
  for (const std::string& key : strings_at(list_schema, "x-kubernetes-list-map-keys")) {
    const Json& given = member(item, key);
    keys[key] = given.is_null() ? at(member_schema(at(list_schema, "items"), key), "default") : given;
  }
  return keys;
}

const Json& member_schema(const Json& schema, std::string_view key) {
  const Json& field = member(at(schema, "properties"), key);
  return field.is_null() ? at(schema, "additionalProperties") : field;
}

std::string member_path(std::string_view path, std::string_view key) {
  return path.empty() ? std::string(key) : fmt::format("{}.{}", path, key);
}

void check(const Json& schema, const Json& value, const std::string& path, Problems& problems) {
  Checker(problems).check(schema, value, path);
}

void apply_defaults(const Json& schema, Json& value) {
  if (value.is_number_float() && type_of(schema).starts_with("integer") && is_whole(value)) {
    value = value.get<std::int64_t>();
  } else if (value.is_array()) {
    for (Json& item : value) apply_defaults(at(schema, "items"), item);
  } else if (value.is_object()) {
    std::erase_if(value.get_ref<Json::object_t&>(), [](const auto& entry) { return entry.second.is_null(); });
    for (const auto& [key, field] : members_at(schema, "properties")) {
      if (field.contains("default")) value.emplace(key, field["default"]);
    }
    for (auto& [key, item] : value.get_ref<Json::object_t&>()) apply_defaults(member_schema(schema, key), item);
  }
}

void drop_unknown_fields(const Json& schema, Json& value) {
  if (value.is_array()) {
    for (Json& item : value) drop_unknown_fields(at(schema, "items"), item);
  } else if (value.is_object()) {
    auto& members = value.get_ref<Json::object_t&>();
    if (!keeps_unknown_fields(schema)) {
      std::erase_if(members, [&](const auto& entry) { return member_schema(schema, entry.first).is_null(); });
    }
    for (auto& [key, item] : members) drop_unknown_fields(member_schema(schema, key), item);
  }
}

}  // namespace davit::api
