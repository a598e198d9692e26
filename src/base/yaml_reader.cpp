#include <yaml.h>

#include <algorithm>
#include <set>

#include "base/encoding.hpp"
#include "base/pattern.hpp"
#include "base/yaml.hpp"

namespace davit::yaml {
namespace {

std::string_view view(const yaml_char_t* text) { return text == nullptr ? "" : reinterpret_cast<const char*>(text); }

Position position_from(const yaml_mark_t& mark) { return {mark.line + 1, mark.column + 1}; }

// Builds documents from libyaml's events. Each read_ function starts on its node's first event and ends on its last.
class Reader {
 public:
  Reader(std::string_view text, std::string_view name) : text_(text), name_(name) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  Result<std::vector<Document>> read_all() {
    std::vector<Document> documents;
    while (TRY(advance()) != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      TRY(advance());
      document_ = {.positions = {{"", position_from(event_.start_mark)}}};
      document_.value = TRY(read_node("", 0));
      if (!document_.value.is_null()) documents.push_back(std::move(document_));
    }
    return documents;
  }

 private:
  // What a node amounts to once its aliases are expanded.
  struct ExpandedSize {
    size_t values = 0;
    size_t bytes = 0;
  };
  struct Anchor {
    Json value;
    ExpandedSize size;
    int height = 0;
    std::string path;
  };

  Failure error_at(Position position, std::string_view message) const {
    return fail(Code::invalid, "{}:{}:{}: {}", name_, position.line, position.column, message);
  }
  Failure error_here(std::string_view message) const { return error_at(position_from(event_.start_mark), message); }

  Failure syntax_error() const {
    if (parser_.error == YAML_READER_ERROR) {
      const std::string before = decode_text(std::string(text_.substr(0, parser_.problem_offset)));
      const auto begins_character = [](char c) { return (c & 0xC0) != 0x80; };
      const size_t line = std::ranges::count(before, '\n');
      const size_t column = std::ranges::count_if(before.substr(before.rfind('\n') + 1), begins_character);
      return error_at({line + 1, column + 1}, parser_.problem).next_step("save the file as UTF-8 text");
    }
    std::string message = parser_.problem == nullptr ? "not valid YAML" : parser_.problem;
    if (parser_.context != nullptr) {
      message += fmt::format(" {} that starts on line {}", parser_.context, parser_.context_mark.line + 1);
    }
    return error_at(position_from(parser_.problem_mark), message).next_step("{}", advice());
  }

  // What pasting from a web page or a chat leaves behind cannot be seen in the error's own line.
  [[nodiscard]] std::string advice() const {
    const auto lines = split(text_, '\n');
    const size_t faulty = parser_.problem_mark.line;
    for (size_t line = faulty == 0 ? 0 : faulty - 1; line <= faulty && line < lines.size(); ++line) {
      if (lines[line].contains("\u00A0")) {
        return fmt::format("line {} has a non-breaking space; type an ordinary one", line + 1);
      }
      if (lines[line].contains('\t')) return "indent with spaces, not tabs";
      if (lines[line].starts_with("```")) return "remove the lines of backticks";
    }
    return "check the indentation and quotes there";
  }

  Result<yaml_event_type_t> advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) return syntax_error();
    return event_.type;
  }

  Result<> account(ExpandedSize added, int depth) {
    total_.values += added.values;
    total_.bytes += added.bytes;
    deepest_ = std::max(deepest_, depth);
    if (depth > max_nesting) return error_here(fmt::format("nested more than {} levels deep", max_nesting));
    if (total_.values > max_values || total_.bytes > max_expanded_bytes) {
      return error_here(fmt::format("holds more than {} values or {} MiB once aliases are expanded", max_values,
                                    max_expanded_bytes >> 20));
    }
    return {};
  }

  std::string anchor_name() const {
    if (event_.type == YAML_SCALAR_EVENT) return std::string(view(event_.data.scalar.anchor));
    if (event_.type == YAML_SEQUENCE_START_EVENT) return std::string(view(event_.data.sequence_start.anchor));
    return std::string(view(event_.data.mapping_start.anchor));
  }

  Result<Json> read_node(const std::string& path, int depth) {
    if (event_.type == YAML_ALIAS_EVENT) return read_alias(path, depth);
    const std::string anchor = anchor_name();
    const ExpandedSize before = total_;
    const int deepest_outside = std::exchange(deepest_, depth);
    TRY(account({1, path.size()}, depth));

    Json value = TRY(event_.type == YAML_SCALAR_EVENT           ? read_scalar(path, depth)
                     : event_.type == YAML_SEQUENCE_START_EVENT ? read_sequence(path, depth)
                                                                : read_mapping(path, depth));
    if (!anchor.empty()) {
      const ExpandedSize size{total_.values - before.values, total_.bytes - before.bytes};
      TRY(account(size, depth));  // The anchor's own copy takes memory too.
      anchors_[anchor] = {value, size, deepest_ - depth, path};
    }
    deepest_ = std::max(deepest_, deepest_outside);
    return value;
  }

  Result<Json> read_alias(const std::string& path, int depth) {
    const auto anchor = anchors_.find(view(event_.data.alias.anchor));
    if (anchor == anchors_.end()) {
      return error_here(fmt::format("no anchor &{} is defined before this alias", view(event_.data.alias.anchor)));
    }
    TRY(account(anchor->second.size, depth + anchor->second.height));
    document_.aliases[path] = anchor->second.path;
    return anchor->second.value;
  }

  Result<Json> read_scalar(const std::string& path, int depth) {
    const auto& scalar = event_.data.scalar;
    const std::string_view text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    TRY(account({0, text.size()}, depth));
    const std::string_view tag = view(scalar.tag);
    const bool is_text = tag.empty() ? scalar.style != YAML_PLAIN_SCALAR_STYLE : tag == YAML_STR_TAG || tag == "!";
    Json value = is_text ? Json(text) : resolve_scalar(text);
    if (value.is_number() && to_text(value) != text) document_.spellings[path] = text;
    return value;
  }

  Result<Json> read_sequence(const std::string& path, int depth) {
    Json list = Json::array();
    while (TRY(advance()) != YAML_SEQUENCE_END_EVENT) {
      const std::string item_path = fmt::format("{}[{}]", path, list.size());
      document_.positions[item_path] = position_from(event_.start_mark);
      list.push_back(TRY(read_node(item_path, depth + 1)));
    }
    return list;
  }

  Result<Json> read_mapping(const std::string& path, int depth) {
    Json object = Json::object();
    std::set<std::string> written;
    while (TRY(advance()) != YAML_MAPPING_END_EVENT) {
      const Position position = position_from(event_.start_mark);
      const Json key_value = TRY(read_node(path, depth + 1));
      if (key_value.is_structured()) {
        return error_at(position, "a key must be text").next_step("fill in any {{{{ template }}}}, or quote the value");
      }
      const std::string key = plain_text(key_value);
      const std::string member_path = path.empty() ? key : fmt::format("{}.{}", path, key);
      if (key != "<<" && !written.insert(key).second) {
        return error_at(position, fmt::format("{}: the key is given twice, first on line {}", member_path,
                                              document_.position_of(member_path).line))
            .next_step("keep one, or put --- between objects");
      }
      document_.positions[member_path] = position;
      TRY(advance());
      Json value = TRY(read_node(member_path, depth + 1));
      if (key != "<<") {
        object[key] = std::move(value);
      } else if (!merge_into(object, value)) {
        return error_at(position, "<< takes a mapping or a list of mappings");
      }
    }
    return object;
  }

  // Keys already present win over merged ones.
  static bool merge_into(Json& object, const Json& source) {
    if (source.is_array()) {
      return std::ranges::all_of(source, [&](const Json& item) { return merge_into(object, item); });
    }
    for (const auto& [key, value] : members_at(source)) object.emplace(key, value);
    return source.is_object();
  }

  std::string_view text_;
  std::string_view name_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  Document document_;
  std::map<std::string, Anchor, std::less<>> anchors_;
  ExpandedSize total_;
  int deepest_ = 0;
};

// JSON writers escape characters beyond 16 bits as surrogate pairs, which YAML forbids. The character itself is
// shorter, so spaces after the string keep every later column where it was.
std::string join_surrogates(std::string_view json) {
  constexpr size_t pair_size = 12;
  std::string yaml;
  for (size_t spaces = 0; !json.empty();) {
    size_t used = json.front() == '\\' ? 2 : 1;
    if (used == 2 && matches_pattern(json.substr(0, pair_size), R"(^\\u[dD][89abAB]\w\w\\u)")) {
      used = pair_size;
      yaml += text_at(parse_json(fmt::format("\"{}\"", json.substr(0, used))).value_or(Json()));
      spaces += used - 1;
    } else {
      yaml += json.substr(0, used);
      if (json.front() == '"') yaml.append(std::exchange(spaces, 0), ' ');
    }
    json.remove_prefix(used);
  }
  return yaml;
}

}  // namespace

std::string Document::source_of(const std::string& path) const {
  std::string source = path;
  for (int step = 0; step < 2 * max_nesting; ++step) {
    size_t known = source.size();
    while (known > 0 && !positions.contains(source.substr(0, known))) {
      const size_t parent = source.find_last_of(".[", known - 1);
      known = parent == std::string::npos ? 0 : parent;
    }
    const std::string start = source.substr(0, known);
    const std::string rest = source.substr(known);
    if (const auto alias = aliases.find(start); alias != aliases.end()) {
      source = alias->second + rest;
    } else if (!rest.empty() && positions.contains(start + ".<<")) {
      source = fmt::format("{}.<<{}", start, rest);
    } else {
      return rest.empty() ? source : path;
    }
  }
  return path;
}

Position Document::position_of(std::string_view path) const {
  const std::string source = source_of(std::string(path));
  path = source;
  while (true) {
    if (const auto found = positions.find(path); found != positions.end()) return found->second;
    if (path.empty()) return {};
    const size_t parent = path.find_last_of(".[");
    path = path.substr(0, parent == std::string_view::npos ? 0 : parent);
  }
}

Result<std::vector<Document>> parse(std::string_view text, std::string_view name) {
  if (text.empty()) return std::vector<Document>{};
  auto documents = Reader(text, name).read_all();
  if (!documents && documents.error().message.contains("Unicode character escape")) {
    if (const std::string json = decode_text(std::string(text)); parse_json(json)) {
      return Reader(join_surrogates(json), name).read_all();
    }
  }
  return documents;
}

}  // namespace davit::yaml
