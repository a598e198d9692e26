#include "cli/support/progress_display.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/quantity.hpp"

namespace davit::cli {
namespace {

constexpr Duration rate_window = 10s;
constexpr size_t max_files_shown = 6;

std::string amount(std::uint64_t done, std::uint64_t total) {
  return fmt::format("{} of {} ({}%)", format_bytes(done), format_bytes(total),
                     done * 100 / std::max<std::uint64_t>(total, 1));
}

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 20 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay() : is_terminal_(::isatty(STDERR_FILENO) != 0) {}

ProgressDisplay::~ProgressDisplay() { redraw({}); }

void ProgressDisplay::show(const weights::Progress& progress) {
  Strings lines;
  if (progress.total > 0 || !progress.wait) {
    lines.push_back("downloading: " + amount(progress.done, progress.total) + describe_rate(progress));
  }
  for (const weights::Progress::OfFile& file : progress.files) {
    if (lines.size() > max_files_shown) break;
    std::string name = printable(file.path);
    std::ranges::replace_if(name, [](char c) { return c == '\n' || c == '\t'; }, ' ');
    lines.push_back(fmt::format("  {}: {}", shorten(name, 48), amount(file.done, file.total)));
  }
  // This comes last, where an endpoint's controller looks for it.
  if (progress.wait) {
    const Duration left = std::chrono::ceil<std::chrono::seconds>(progress.wait->until - Clock::now());
    lines.push_back(fmt::format("{} for {}", progress.wait->text(), format_duration(std::max<Duration>(left, 1s))));
  }
  if (is_terminal_) return redraw(lines);
  const bool was_waiting = std::exchange(is_waiting_, progress.wait.has_value());
  if (Clock::now() < next_line_ && (was_waiting || !is_waiting_)) return;
  next_line_ = Clock::now() + line_intervals_.next();
  fmt::print(stderr, "{}\n", join(lines, "\n"));
}

std::string ProgressDisplay::describe_rate(const weights::Progress& progress) {
  const TimePoint now = Clock::now();
  recent_.emplace_back(now, progress.done);
  while (recent_.front().first < now - rate_window) recent_.pop_front();
  const auto [then, done_then] = recent_.front();
  if (progress.done <= done_then) return {};
  const double rate = static_cast<double>(progress.done - done_then) / to_seconds(now - then);
  const double seconds_left = std::min(static_cast<double>(progress.total - progress.done) / rate, 1e9);
  return fmt::format(", {}/s, {} left", format_bytes(static_cast<std::uint64_t>(rate)),
                     format_duration(from_seconds(std::ceil(seconds_left))));
}

// A line that wrapped could not be found again, so each is cut to the terminal's width.
void ProgressDisplay::redraw(const Strings& lines) {
  std::string text = lines_drawn_ == 0 ? "" : fmt::format("\x1b[{}F\x1b[J", lines_drawn_);
  for (const std::string& line : lines) text += shorten(line, terminal_width() - 4) + '\n';
  lines_drawn_ = lines.size();
  std::fputs(text.c_str(), stderr);
}

}  // namespace davit::cli
