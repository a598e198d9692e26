// A base for tests that hold a rule against random histories. A failure names its seed.
#pragma once

#include <random>

#include "support.hpp"

namespace davit {

class Seeded : public testing::TestWithParam<int> {
 protected:
  int draw(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }
  bool one_in(int count) { return draw(1, count) == 1; }
  auto& pick(auto& items) { return items[draw(0, static_cast<int>(items.size()) - 1)]; }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

inline const auto seeds = testing::Range(0, 20);

}  // namespace davit
