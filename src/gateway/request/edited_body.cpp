#include "gateway/request/edited_body.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

namespace davit::gateway {

EditedBody::EditedBody(std::string_view body, const ParsedBody& parsed, std::string_view model)
    : body_(body), insertion_point_(parsed.insertion_point), is_form_(parsed.is_form), size_(body.size()) {
  if (model == parsed.model || parsed.model_bytes.empty()) return;
  set("model", parsed.model_bytes, parsed.is_form ? std::string(model) : to_text(model));
}

void EditedBody::set(std::string_view name, std::string_view present, std::string value) {
  if (present.data() == nullptr) {
    if (insertion_point_.data() == nullptr) return;
    present = insertion_point_.substr(0, 0);
    value = is_form_ ? fmt::format("{}\r\nContent-Disposition: form-data; name=\"{}\"\r\n\r\n{}", insertion_point_,
                                   name, value)
                     : concatenate({",\"", name, "\":", value});
  }
  size_ += value.size() - present.size();
  const auto next =
      std::ranges::upper_bound(edits_, present.begin(), {}, [](const Edit& edit) { return edit.replaced.begin(); });
  edits_.insert(next, {present, std::move(value)});
}

EditedBody::Pieces EditedBody::after(std::string_view head) const {
  Pieces pieces{head};
  size_t count = 1;
  const char* from = body_.begin();
  for (const Edit& edit : edits_) {
    if (from != edit.replaced.begin()) pieces.at(count++) = {from, edit.replaced.begin()};
    pieces.at(count++) = edit.text;
    from = edit.replaced.end();
  }
  pieces.at(count) = {from, body_.end()};
  return pieces;
}

}  // namespace davit::gateway
