#include "gateway/protocols/response_editor.hpp"

#include <limits>
#include <utility>

#include "base/text.hpp"
#include "gateway/protocols/kv_transfer.hpp"
#include "gateway/protocols/usage_reader.hpp"
#include "gateway/request/body.hpp"
#include "gateway/request/json_scanner.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_held_bytes = size_t{128} << 20;
constexpr size_t any_depth = std::numeric_limits<size_t>::max();
constexpr std::string_view data_field = "data:";

// Whether the first object inside `object` is a choice.
bool opens_with_choice(std::string_view object) {
  const size_t inner = object.find('{', object.find('{') + 1);
  return inner != std::string_view::npos && object.substr(0, inner).ends_with(R"(,"choices":[)");
}

struct EventParts {
  // With the comma before it or, if it comes first, after it. Empty if there is none.
  std::string_view usage;
  bool has_choices = false;
};

EventParts find_parts(std::string_view object) {
  if (const std::string_view usage = trailing_usage(object); !usage.empty() && opens_with_choice(object)) {
    return {.usage = usage, .has_choices = true};
  }
  std::string_view usage;
  bool has_choices = false;
  JsonScanner scanner(object, any_depth);
  JsonScanner::Member previous;
  for (JsonScanner::Member member; scanner.next(member); previous = member) {
    if (member.key == R"("choices")") has_choices = member.value.contains('{');
    if (!usage.empty() && usage.begin() == previous.key.begin()) usage = {usage.begin(), member.key.begin()};
    if (member.key != R"("usage")" || !member.value.starts_with('{')) continue;
    usage = {previous.key.empty() ? member.key.begin() : previous.value.end(), member.value.end()};
  }
  return {usage, has_choices};
}

}  // namespace

std::string_view ResponseEditor::add(std::string_view piece) {
  const bool is_whole_lines = is_event_stream_ && held_.empty() && piece.ends_with('\n') && !is_dropping_event_;
  const bool renames = edits_.id_suffix || !edits_.engine_model.empty();
  if (has_given_up_ || (is_whole_lines && !renames && !piece.contains("usage\""))) return piece;
  ready_.clear();
  held_.append(piece);
  if (is_event_stream_ && piece.contains('\n')) {
    for (size_t end = 0; (end = held_.view().find('\n')) != std::string_view::npos; held_.drop_front(end + 1)) {
      take_line(held_.view().substr(0, end + 1));
    }
  }
  has_given_up_ = held_.size() > max_held_bytes;
  if (has_given_up_) ready_ += held_.view();
  if (has_given_up_ || held_.empty()) held_.clear();
  return restated();
}

std::string_view ResponseEditor::finish() {
  ready_.clear();
  const std::string_view rest = held_.view();
  ready_ += is_event_stream_ || rest.empty() || !edits_.id_suffix ? rest : extend_ids(rest, rest, false);
  held_.clear();
  return restated();
}

// Inside a string its quotes would be escaped, so no answer's text is taken for it.
std::string_view ResponseEditor::restated() {
  const std::string& from = edits_.engine_model;
  for (size_t at = 0; !from.empty() && (at = ready_.find(from, at)) != std::string::npos;) {
    ready_.replace(at, from.size(), edits_.callers_model);
    at += edits_.callers_model.size();
  }
  if (edits_.cached_tokens) hide_transfer(ready_, *edits_.cached_tokens);
  return ready_;
}

void ResponseEditor::take_line(std::string_view line) {
  if (std::exchange(is_dropping_event_, false) && trim(line).empty()) return;
  if (!line.starts_with(data_field) || (!edits_.id_suffix && !edits_.hides_running_usage)) {
    ready_ += line;
  } else if (edits_.id_suffix) {
    ready_ += extend_ids(line, line.substr(data_field.size()), true);
  } else {
    is_dropping_event_ = !hide_usage(line, line.substr(data_field.size()));
  }
}

bool ResponseEditor::hide_usage(std::string_view text, std::string_view object) {
  const auto [usage, has_choices] = find_parts(object);
  if (usage.empty() || (!has_choices && !edits_.hides_final_usage)) {
    ready_ += text;
    return true;
  }
  if (has_choices) ready_.append(text.begin(), usage.begin()).append(usage.end(), text.end());
  return has_choices;
}

std::string_view ResponseEditor::extend_ids(std::string_view text, std::string_view object, bool is_event) {
  JsonScanner scanner(object, any_depth);
  for (JsonScanner::Member member; scanner.next(member);) {
    if (is_event && member.key == R"("response")") text = extend_ids(text, member.value, false);
    const bool is_own = member.key == (is_event ? R"("response_id")" : R"("id")");
    const std::string id = is_own || member.key == R"("previous_response_id")" ? text_of(member.value) : "";
    if (id.empty()) continue;
    if (is_own) response_id_ = id;
    const char* closing_quote = member.value.end() - 1;
    ready_.append(text.begin(), closing_quote).append(edits_.id_suffix(id));
    text = {closing_quote, text.end()};
  }
  return text;
}

}  // namespace davit::gateway
