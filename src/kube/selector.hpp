// Label and field selectors, such as "app=chat,tier in (a,b),!canary".
#pragma once

#include <vector>

#include "base/json.hpp"

namespace davit::kube {

class Selector {
 public:
  static Result<Selector> parse(std::string_view text);

  [[nodiscard]] bool empty() const { return requirements_.empty(); }
  [[nodiscard]] bool matches(const Json& labels) const;
  [[nodiscard]] bool matches(const StringMap& labels) const;
  // The keys are dotted paths into the object.
  [[nodiscard]] bool matches_fields(const Json& object) const;
  // Whether an object with this name may match as a field selector.
  [[nodiscard]] bool allows_name(const std::string& name) const;

 private:
  struct Requirement {
    std::string key;
    // Without values, the key only has to exist.
    Strings values;
    bool negated = false;

    [[nodiscard]] bool is_met_by(const Json& value) const;
  };

  static Result<Requirement> parse_requirement(std::string_view text);

  std::vector<Requirement> requirements_;
};

// Plain equalities as text. Keys and values must be valid as labels.
std::string format_labels(const StringMap& labels);
// A LabelSelector object, with its matchLabels and matchExpressions, as text.
std::string format_selector(const Json& selector);

}  // namespace davit::kube
