// Reads Prometheus's text format.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace davit::engines {

struct Sample {
  // As written, without the braces.
  std::string_view labels;
  double value = 0;

  // Empty if it is absent.
  [[nodiscard]] std::string label(std::string_view name) const;
};

// The metrics of one page whose names `is_wanted` accepts. It points into the page.
class Exposition {
 public:
  // Fails if a wanted sample is malformed, negative or not finite. Other lines are not looked at.
  static Result<Exposition> parse(std::string_view page, bool (*is_wanted)(std::string_view name));

  [[nodiscard]] const std::vector<Sample>& samples(std::string_view name) const;

 private:
  std::map<std::string_view, std::vector<Sample>> samples_;
};

}  // namespace davit::engines
