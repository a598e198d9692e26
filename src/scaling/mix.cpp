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
  explicit Search(std::span<const MixOption> options) : options_(options), order_(options.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](size_t i) { return options[i].price / options[i].capacity; });
    for (const MixOption& option : options) {
      counts_.push_back(option.min_replicas);
      best_.push_back(option.max_replicas);
    }
  }

  Counts run(double load) {
    descend(0, load - capacity_of(options_, counts_), 0);
    return best_;
  }

 private:
  // What the rest of the load would cost if replicas came in fractions.
  [[nodiscard]] double least_price(size_t depth, double load) const {
    double price = 0;
    for (; depth < order_.size() && load > rounding; ++depth) {
      const MixOption& option = options_[order_[depth]];
      const double replicas = std::min<double>(option.max_replicas - option.min_replicas, load / option.capacity);
      price += replicas * option.price;
      load -= replicas * option.capacity;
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
    const MixOption& option = options_[order_[depth]];
    const double enough = std::ceil((load - rounding) / option.capacity);
    for (auto more = static_cast<int>(std::min<double>(option.max_replicas - option.min_replicas, enough));
         more >= 0 && ++steps_ < max_steps; --more) {
      counts_[order_[depth]] = option.min_replicas + more;
      descend(depth + 1, load - more * option.capacity, price + more * option.price);
    }
    counts_[order_[depth]] = option.min_replicas;
  }

  std::span<const MixOption> options_;
  std::vector<size_t> order_;
  Counts counts_;
  Counts best_;
  double best_price_ = INFINITY;
  int steps_ = 0;
};

double total_of(double MixOption::* amount, std::span<const MixOption> options, const Counts& counts) {
  double total = 0;
  for (size_t i = 0; i < options.size(); ++i) total += counts[i] * options[i].*amount;
  return total;
}

}  // namespace

Counts cheapest_mix(std::span<const MixOption> options, double load) { return Search(options).run(load); }

int replicas_for_held(double held, double concurrency, int max_replicas) {
  return static_cast<int>(std::clamp<double>(std::ceil(held / concurrency), 0, max_replicas));
}

double price_of(std::span<const MixOption> options, const Counts& counts) {
  return total_of(&MixOption::price, options, counts);
}

double capacity_of(std::span<const MixOption> options, const Counts& counts) {
  return total_of(&MixOption::capacity, options, counts);
}

}  // namespace davit::scaling
