// A request's body with a few of its fields set, as pieces of the original.
#pragma once

#include <array>

#include "gateway/body.hpp"

namespace davit::gateway {

class EditedBody {
 public:
  static constexpr size_t max_edits = 5;
  // A head, and what comes before, in place of and after each edit.
  using Pieces = std::array<std::string_view, 2 * max_edits + 2>;

  // `model` takes the place of the body's, if it names one. The first two must outlive this object.
  EditedBody(std::string_view body, const BodyFacts& facts, std::string_view model);

  // `present` is the field's view in the facts. `value` is JSON, or for a form bare text.
  void set(std::string_view name, std::string_view present, std::string value);

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] Pieces after(std::string_view head) const;

 private:
  struct Edit {
    std::string_view replaced;
    std::string text;
  };

  std::string_view body_;
  const BodyFacts& facts_;
  // In the body's order.
  std::vector<Edit> edits_;
  size_t size_;
};

}  // namespace davit::gateway
