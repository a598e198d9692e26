#include "base/metrics.hpp"

#include <algorithm>

namespace davit::metrics {
namespace {

void append_escaped(std::string_view value, std::string& into) {
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') into += '\\';
    into += c == '\n' ? 'n' : c;
  }
}

}  // namespace

void LatencyHistogram::observe(Duration duration) {
  const auto bucket = std::ranges::lower_bound(bounds, to_seconds(duration)) - bounds.begin();
  counts_[bucket].fetch_add(1, std::memory_order_relaxed);
  total_.fetch_add(duration.count(), std::memory_order_relaxed);
}

void LatencyHistogram::add(const LatencyHistogram& other) {
  for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  total_ += other.total_;
}

void TextEncoder::sample(const Labels& labels, const LatencyHistogram& histogram, Duration unit) {
  const auto per_second = static_cast<double>(1s / unit);
  constexpr auto& bounds = LatencyHistogram::bounds;
  Labels bucket_labels = labels;
  bucket_labels.emplace_back("le", "");
  double count = 0;
  for (size_t i = 0; i <= bounds.size(); ++i) {
    count += static_cast<double>(histogram.counts_[i].load());
    bucket_labels.back().second = i < bounds.size() ? fmt::format("{}", bounds[i] * per_second) : "+Inf";
    line("_bucket", bucket_labels, count);
  }
  line("_sum", labels, to_seconds(Duration(histogram.total_.load())) * per_second);
  line("_count", labels, count);
}

TextEncoder& TextEncoder::family(std::string_view name, std::string_view type, std::string_view help) {
  family_ = name;
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  return *this;
}

void TextEncoder::line(std::string_view suffix, const Labels& labels, double value) {
  text_.append(family_).append(suffix);
  char separator = '{';
  for (const auto& [name, text] : labels) {
    text_.append(1, std::exchange(separator, ',')).append(name).append("=\"");
    append_escaped(text, text_);
    text_ += '"';
  }
  fmt::format_to(std::back_inserter(text_), "{} {}\n", labels.empty() ? "" : "}", value);
}

}  // namespace davit::metrics
