#include "scaling/mix.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace davit::scaling {
namespace {

constexpr double rounding = 1e-9;
constexpr int max_steps = 1'000'000;

// Branch and bound over the replicas beyond each variant's least, best value first.
class Search {
 public:
  explicit Search(std::span<const Offer> offers) : offers_(offers), order_(offers.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](size_t i) { return offers[i].price / offers[i].capacity; });
    for (const Offer& offer : offers) {
      counts_.push_back(offer.least);
      best_.push_back(offer.most);
    }
  }

  Counts run(double load) {
    descend(0, load - capacity_of(offers_, counts_), 0);
    return best_;
  }

 private:
  // What the rest of the load would cost if replicas came in fractions.
  [[nodiscard]] double least_price(size_t depth, double load) const {
    double price = 0;
    for (; depth < order_.size() && load > rounding; ++depth) {
      const Offer& offer = offers_[order_[depth]];
      const double replicas = std::min<double>(offer.most - offer.least, load / offer.capacity);
      price += replicas * offer.price;
      load -= replicas * offer.capacity;
    }
    return load > rounding ? INFINITY : price;
  }

  void descend(size_t depth, double load, double price) {
    if (price + least_price(depth, load) >= best_price_ - rounding) return;
    if (load <= rounding) {
      best_price_ = price;
      best_ = counts_;
      return;
    }
    const Offer& offer = offers_[order_[depth]];
    const double enough = std::ceil((load - rounding) / offer.capacity);
    for (auto more = static_cast<int>(std::min<double>(offer.most - offer.least, enough));
         more >= 0 && ++steps_ < max_steps; --more) {
      counts_[order_[depth]] = offer.least + more;
      descend(depth + 1, load - more * offer.capacity, price + more * offer.price);
    }
    counts_[order_[depth]] = offer.least;
  }

  std::span<const Offer> offers_;
  std::vector<size_t> order_;
  Counts counts_;
  Counts best_;
  double best_price_ = INFINITY;
  int steps_ = 0;
};

double total_of(double Offer::* amount, std::span<const Offer> offers, const Counts& counts) {
  double total = 0;
  for (size_t i = 0; i < offers.size(); ++i) total += counts[i] * offers[i].*amount;
  return total;
}

}  // namespace

Counts cheapest_mix(std::span<const Offer> offers, double load) { return Search(offers).run(load); }

double price_of(std::span<const Offer> offers, const Counts& counts) { return total_of(&Offer::price, offers, counts); }

double capacity_of(std::span<const Offer> offers, const Counts& counts) {
  return total_of(&Offer::capacity, offers, counts);
}

}  // namespace davit::scaling
