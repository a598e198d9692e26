#include "kube/selector.hpp"

#include <algorithm>

#include "base/pattern.hpp"

namespace davit::kube {

Result<Selector::Requirement> Selector::parse_requirement(std::string_view text) {
  Requirement requirement{.negated = text.starts_with('!')};
  if (requirement.negated) text = trim(text.substr(1));
  requirement.key = text.substr(0, text.find_first_of(" =!("));
  const std::string_view rest = trim(text.substr(requirement.key.size()));
  const bool has_key = matches_pattern(requirement.key, R"(^[-\w./]+$)");
  if (has_key && rest.empty()) return requirement;

  if (has_key && !requirement.negated && (rest.starts_with('=') || rest.starts_with("!="))) {
    requirement.negated = rest.starts_with('!');
    requirement.values.emplace_back(trim(rest.substr(requirement.negated || rest.starts_with("==") ? 2 : 1)));
    return requirement;
  }
  if (has_key && !requirement.negated && matches_pattern(rest, R"(^(not)?in *\([^()]+\)$)")) {
    requirement.negated = rest.starts_with("not");
    for (const std::string_view value : split(cut(cut(rest, '(').second, ')').first, ',')) {
      requirement.values.emplace_back(trim(value));
    }
    return requirement;
  }
  return fail(Code::invalid, "cannot read \"{}\" in the selector", text)
      .next_step("write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY or !KEY");
}

Result<Selector> Selector::parse(std::string_view text) {
  Selector selector;
  if (trim(text).empty()) return selector;
  while (true) {
    // Only a list of values holds commas of its own.
    const size_t mark = std::min(text.find_first_of(",=("), text.size());
    const size_t end = text.find(',', text.substr(mark).starts_with('(') ? text.find(')') : mark);
    Requirement requirement = TRY(parse_requirement(trim(text.substr(0, end))));
    selector.requirements_.push_back(std::move(requirement));
    if (end == std::string_view::npos) return selector;
    text.remove_prefix(end + 1);
  }
}

bool Selector::Requirement::is_met_by(const Json& value) const {
  const bool found = !value.is_null() && (values.empty() || std::ranges::count(values, plain_text(value)) > 0);
  return found != negated;
}

bool Selector::matches(const Json& labels) const {
  return std::ranges::all_of(requirements_,
                             [&](const Requirement& each) { return each.is_met_by(member(labels, each.key)); });
}

bool Selector::matches(const StringMap& labels) const {
  return std::ranges::all_of(requirements_, [&](const Requirement& each) {
    const auto label = labels.find(each.key);
    return each.is_met_by(label == labels.end() ? Json() : Json(label->second));
  });
}

bool Selector::matches_fields(const Json& object) const {
  static const Json unset = "";
  return std::ranges::all_of(requirements_, [&](const Requirement& each) {
    const Json& value = at(object, each.key);
    return each.is_met_by(value.is_null() ? unset : value);
  });
}

bool Selector::allows_name(const std::string& name) const {
  return std::ranges::all_of(
      requirements_, [&](const Requirement& each) { return each.key != "metadata.name" || each.is_met_by(name); });
}

std::string format_labels(const StringMap& labels) { return format_selector({{"matchLabels", labels}}); }

std::string format_selector(const Json& selector) {
  Strings parts;
  for (const auto& [key, value] : string_map_at(selector, "matchLabels")) {
    parts.push_back(fmt::format("{}={}", key, value));
  }
  for (const Json& expression : list_at(selector, "matchExpressions")) {
    const std::string& key = text_at(expression, "key");
    const std::string operation = lowercase(text_at(expression, "operator"));
    if (operation.ends_with("in")) {
      parts.push_back(fmt::format("{} {} ({})", key, operation, join(strings_at(expression, "values"), ",")));
    } else {
      parts.push_back(operation == "exists" ? key : '!' + key);
    }
  }
  return join(parts, ",");
}

}  // namespace davit::kube
