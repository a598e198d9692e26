#include "scaling/mix.hpp"

#include <random>

#include "support.hpp"

namespace davit::scaling {
namespace {

// Infinite if no mix is enough.
double least_price(std::span<const Offer> offers, double load) {
  if (offers.empty()) return load > 1e-9 ? INFINITY : 0;
  double least = INFINITY;
  for (int count = offers[0].least; count <= offers[0].most; ++count) {
    least =
        std::min(least, count * offers[0].price + least_price(offers.subspan(1), load - count * offers[0].capacity));
  }
  return least;
}

TEST(Mix, EqualsExhaustiveSearch) {
  std::mt19937 random(1);
  const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<Offer> offers(draw(1, 5));
    for (Offer& offer : offers) {
      offer = {draw(1, 12) * 2.5, draw(1, 20) / 4.0, draw(0, 2)};
      offer.most = offer.least + draw(0, 5);
    }
    const double load = draw(0, 400) / 10.0;
    const Counts counts = cheapest_mix(offers, load);
    const double least = least_price(offers, load);
    for (size_t i = 0; i < offers.size(); ++i) {
      ASSERT_THAT(counts[i], testing::AllOf(testing::Ge(std::isinf(least) ? offers[i].most : offers[i].least),
                                            testing::Le(offers[i].most)));
    }
    if (std::isinf(least)) continue;
    ASSERT_GE(capacity_of(offers, counts), load - 1e-9) << trial;
    ASSERT_NEAR(price_of(offers, counts), least, 1e-6) << trial;
  }
}

}  // namespace
}  // namespace davit::scaling
