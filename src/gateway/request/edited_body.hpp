// A request's body with a few of its fields set, as pieces of the original.
#pragma once

#include <array>

#include "gateway/request/body.hpp"

namespace davit::gateway {

class EditedBody {
 public:
  static constexpr size_t max_edits = 10;
  // A head, and what comes before, in place of and after each edit.
  using Pieces = std::array<std::string_view, 2 * max_edits + 2>;

  EditedBody() = default;
  // One to which no field can be added. `body` must outlive this object.
  explicit EditedBody(std::string_view body) : body_(body), size_(body.size()) {}
  // `model` takes the place of the body's, if it names one.
  EditedBody(std::string_view body, const ParsedBody& parsed, std::string_view model);

  // `present` is the field's view in the ParsedBody. `value` is JSON, or for a form bare text.
  void set(std::string_view name, std::string_view present, std::string value);

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] Pieces after(std::string_view head) const;

 private:
  struct Edit {
    std::string_view replaced;
    std::string text;
  };

  std::string_view body_;
  // These two are as in ParsedBody.
  std::string_view insertion_point_;
  bool is_form_ = false;
  // In the body's order.
  std::vector<Edit> edits_;
  size_t size_ = 0;
};

}  // namespace davit::gateway
