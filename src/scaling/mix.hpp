// The cheapest numbers of replicas of several variants that together carry a load.
#pragma once

#include <span>
#include <vector>

namespace davit::scaling {

struct MixOption {
  // Of one replica. The capacity must be above zero.
  double price = 1;
  double capacity = 1;
  int min_replicas = 0;
  int max_replicas = 0;
};

using Counts = std::vector<int>;

// Every variant is at its most if no mix is enough. The search is exact, unless a dozen variants cost so nearly the
// same for their capacity that it takes a million steps; it then gives the best that it has found.
Counts cheapest_mix(std::span<const MixOption> options, double load);

// How many replicas give each of `held` requests a place, if one takes `concurrency` at once.
int replicas_for_held(double held, double concurrency, int max_replicas);

double price_of(std::span<const MixOption> options, const Counts& counts);
double capacity_of(std::span<const MixOption> options, const Counts& counts);

}  // namespace davit::scaling
