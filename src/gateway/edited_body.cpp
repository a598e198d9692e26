#include "gateway/edited_body.hpp"

#include <algorithm>

#include "base/json.hpp"

namespace davit::gateway {

EditedBody::EditedBody(std::string_view body, const BodyFacts& facts, std::string_view model)
    : body_(body), facts_(facts), size_(body.size()) {
  if (model == facts.model || facts.model_bytes.empty()) return;
  set("model", facts.model_bytes, facts.is_form ? std::string(model) : to_text(model));
}

void EditedBody::set(std::string_view name, std::string_view present, std::string value) {
  if (present.data() == nullptr) {
    if (facts_.end.data() == nullptr) return;
    present = facts_.end.substr(0, 0);
    value = facts_.is_form
                ? fmt::format("{}\r\nContent-Disposition: form-data; name=\"{}\"\r\n\r\n{}", facts_.end, name, value)
                : fmt::format(R"(,"{}":{})", name, value);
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
    pieces.at(count++) = {from, edit.replaced.begin()};
    pieces.at(count++) = edit.text;
    from = edit.replaced.end();
  }
  pieces.at(count) = {from, body_.end()};
  return pieces;
}

}  // namespace davit::gateway
