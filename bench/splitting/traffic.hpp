// The traffic on which splitting is measured: recorded requests, played at any rate and for any length of time.
#pragma once

#include "../routing/workloads.hpp"

namespace davit::bench {

class Traffic {
 public:
  // Requests before this are served and not counted, so that no fleet is judged on how it began.
  static constexpr Duration warm_up = 10min;

  // `name` is long, short or changing. The seed chooses where in each trace to begin.
  static Result<Traffic> read(const fs::path& traces, std::string_view name, Half half, std::uint64_t seed);

  // `load` is how many replicas its prompts and contexts would keep busy, were nothing cached.
  [[nodiscard]] sim::Trace at(double load) const;

 private:
  // With two, the work swings from nine tenths of the first to nine tenths of the second, and back, once an hour.
  std::vector<sim::Trace> sources_;
  Duration length_{};
  std::uint64_t seed_ = 0;
};

}  // namespace davit::bench
