// Histograms that many threads fill, and Prometheus's text format to publish numbers in.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.hpp"

namespace davit::metrics {

inline constexpr std::string_view content_type = "text/plain; version=0.0.4; charset=utf-8";

using Labels = std::vector<std::pair<std::string_view, std::string>>;

class LatencyHistogram {
 public:
  // Upper bounds, in seconds.
  static constexpr std::array bounds{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0};

  void observe(Duration duration);
  void add(const LatencyHistogram& other);

 private:
  friend class TextEncoder;
  std::array<std::atomic<std::uint64_t>, bounds.size() + 1> counts_{};
  std::atomic<Duration::rep> total_{0};
};

// One answer to a scrape. Samples belong to the family named last.
class TextEncoder {
 public:
  TextEncoder& counter(std::string_view name, std::string_view help) { return family(name, "counter", help); }
  TextEncoder& gauge(std::string_view name, std::string_view help) { return family(name, "gauge", help); }
  TextEncoder& histogram(std::string_view name, std::string_view help) { return family(name, "histogram", help); }

  void sample(const Labels& labels, double value) { line("", labels, value); }
  void sample(const Labels& labels, const LatencyHistogram& histogram, Duration unit = 1s);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  TextEncoder& family(std::string_view name, std::string_view type, std::string_view help);
  void line(std::string_view suffix, const Labels& labels, double value);

  std::string family_;
  std::string text_;
};

}  // namespace davit::metrics
