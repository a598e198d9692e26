// bench_pick: times the routing of a prompt of 100,000 tokens, from hashing its text to booking it on a replica, and
// prints a JSON line for each size of pool.
#include <algorithm>
#include <random>

#include "base/json.hpp"
#include "routing/router.hpp"

namespace davit::bench {
namespace {

constexpr size_t prompt_tokens = 100'000;
constexpr size_t prompt_count = 50;
constexpr size_t rounds = 20;

routing::Request request_for(const std::string& text) {
  routing::Request request{.tokens = prompt_tokens, .streamed = true};
  request.prompt.set_prompt(text);
  return request;
}

// The worst case for the search: every replica holds a different part of every prompt.
void measure(size_t replica_count) {
  std::mt19937_64 random(1);
  std::vector<std::string> texts;
  std::vector<routing::Replica> replicas(replica_count);
  while (texts.size() < prompt_count) {
    texts.push_back(fmt::format("{:<{}}", texts.size(), prompt_tokens * routing::bytes_per_token));
    const std::vector<std::uint64_t> blocks = request_for(texts.back()).prompt.blocks();
    for (routing::Replica& replica : replicas) {
      replica.prefixes.set_capacity(prompt_count * prompt_tokens * 2);
      replica.prefixes.insert(std::span(blocks).first(random() % blocks.size()));
    }
  }
  std::vector<routing::Replica*> all;
  for (routing::Replica& replica : replicas) {
    replica.id = random();
    all.push_back(&replica);
  }
  routing::Router router([](routing::ActiveRequest& /*active*/) {});
  router.update({.strategy = routing::Strategy::prefix_aware}, all, Clock::now());

  std::vector<double> microseconds;
  std::string text;
  for (size_t i = 0; i < rounds * prompt_count; ++i) {
    // A body that has just been read is in the processor's cache.
    text = texts[i % prompt_count];
    const TimePoint began = Clock::now();
    const routing::Request request = request_for(text);
    routing::ActiveRequest active{.request = &request};
    router.enter(active, began);
    microseconds.push_back(to_seconds(Clock::now() - began) * 1e6);
    router.leave(active, routing::HealthSignal::unknown, std::nullopt, began);
  }
  std::ranges::sort(microseconds);
  fmt::print("{}\n", to_text({{"replicas", replica_count},
                              {"median", microseconds[microseconds.size() / 2]},
                              {"p99", microseconds[microseconds.size() * 99 / 100]}}));
}

}  // namespace
}  // namespace davit::bench

int main() {
  for (const size_t replicas : {100, 1000}) davit::bench::measure(replicas);
}
