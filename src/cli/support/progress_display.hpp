// A download's progress on standard error. On a terminal it redraws itself, with a line for each file under way. In a
// log it is a line now and then, and ever more rarely.
#pragma once

#include <deque>

#include "weights/download.hpp"

namespace davit::cli {

class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void show(const weights::Progress& progress);

 private:
  // Empty until bytes have been seen to arrive.
  std::string describe_rate(const weights::Progress& progress);
  void redraw(const Strings& lines);

  bool is_terminal_;
  bool is_waiting_ = false;
  size_t lines_drawn_ = 0;
  std::deque<std::pair<TimePoint, std::uint64_t>> recent_;
  TimePoint next_line_;
  Backoff line_intervals_{500ms, 5s};
};

}  // namespace davit::cli
