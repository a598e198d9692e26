#include "scaling/mix.hpp"

#include <random>

#include "support.hpp"

namespace davit::scaling {
namespace {

// Infinite if no mix is enough.
double least_price(std::span<const MixOption> options, double load) {
  if (options.empty()) return load > 1e-9 ? INFINITY : 0;
  double least = INFINITY;
  for (int count = options[0].min_replicas; count <= options[0].max_replicas; ++count) {
    least =
        std::min(least, count * options[0].price + least_price(options.subspan(1), load - count * options[0].capacity));
  }
  return least;
}

TEST(Mix, EqualsExhaustiveSearch) {
  std::mt19937 random(1);
  const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<MixOption> options(draw(1, 5));
    for (MixOption& option : options) {
      option = {draw(1, 12) * 2.5, draw(1, 20) / 4.0, draw(0, 2)};
      option.max_replicas = option.min_replicas + draw(0, 5);
    }
    const double load = draw(0, 400) / 10.0;
    const Counts counts = cheapest_mix(options, load);
    const double least = least_price(options, load);
    for (size_t i = 0; i < options.size(); ++i) {
      ASSERT_THAT(counts[i],
                  testing::AllOf(testing::Ge(std::isinf(least) ? options[i].max_replicas : options[i].min_replicas),
                                 testing::Le(options[i].max_replicas)));
    }
    if (std::isinf(least)) continue;
    ASSERT_GE(capacity_of(options, counts), load - 1e-9) << trial;
    ASSERT_NEAR(price_of(options, counts), least, 1e-6) << trial;
  }
}

}  // namespace
}  // namespace davit::scaling
