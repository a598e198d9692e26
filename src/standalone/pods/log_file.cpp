#include "standalone/pods/log_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.hpp"

namespace davit::standalone {
namespace {

// For each of the two files.
constexpr size_t max_file_bytes = size_t{5} << 20;
constexpr size_t max_line_bytes = size_t{16} << 10;

fs::path older(const fs::path& path) { return path.native() + ".1"; }

Descriptor open_for_reading(const fs::path& path) {
  Result<Descriptor> file = open_file(path, O_RDONLY);
  return file ? std::move(*file) : Descriptor();
}

bool is_file_at(const Descriptor& file, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(file.get(), &opened) == 0 && ::stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

}  // namespace

LogWriter::LogWriter(fs::path path) : path_(std::move(path)) { open(); }

LogWriter::~LogWriter() {
  if (!partial_.empty()) write("\n");
}

void LogWriter::write(std::string_view output) {
  const std::string stamp = format_precise_time(WallClock::now());
  partial_ += output;
  std::string lines;
  std::string_view rest = partial_;
  while (rest.contains('\n') || rest.size() > max_line_bytes) {
    const std::string_view line = cut(rest, '\n').first.substr(0, max_line_bytes);
    lines += fmt::format("{} {}\n", stamp, line);
    rest.remove_prefix(line.size() + (rest[line.size()] == '\n' ? 1 : 0));
  }
  partial_ = std::string(rest);

  if (size_ + lines.size() > max_file_bytes) {
    std::error_code ignored;
    fs::rename(path_, older(path_), ignored);
    open();
  }
  if (write_all(file_.get(), lines, path_.native())) size_ += lines.size();
}

void LogWriter::open() {
  Result<Descriptor> file = open_file(path_, O_WRONLY | O_CREAT | O_APPEND, 0600);
  file_ = file ? std::move(*file) : Descriptor();
  size_ = 0;
}

LogReader::LogReader(fs::path path)
    : path_(std::move(path)), file_(open_for_reading(path_)), unread_(read_file(older(path_)).value_or("")) {}

std::string LogReader::read() {
  // A file that was moved aside for a new run ends the log. One that was rotated has a successor.
  const bool was_rotated = is_file_at(file_, older(path_));
  unread_ += read_all(file_.get(), SIZE_MAX, path_.native()).value_or("");
  if (Descriptor next = was_rotated ? open_for_reading(path_) : Descriptor()) {
    file_ = std::move(next);
    return read();
  }
  std::string lines = std::exchange(unread_, unread_.substr(unread_.rfind('\n') + 1));
  lines.resize(lines.size() - unread_.size());
  return lines;
}

void move_to_previous(const fs::path& path, const fs::path& previous) {
  std::error_code ignored;
  fs::remove(older(previous), ignored);
  fs::rename(older(path), older(previous), ignored);
  fs::rename(path, previous, ignored);
}

std::string_view last_lines(std::string_view lines, size_t count) {
  size_t start = lines.size();
  for (; count > 0 && start > 0; --count) start = lines.substr(0, start - 1).rfind('\n') + 1;
  return lines.substr(start);
}

std::string_view lines_since(std::string_view stamped_lines, std::string_view stamp) {
  while (!stamped_lines.empty() && stamped_lines < stamp) stamped_lines = cut(stamped_lines, '\n').second;
  return stamped_lines;
}

std::string without_stamps(std::string_view stamped_lines) {
  std::string text;
  for (const std::string_view line : split(stamped_lines, '\n')) {
    if (!line.empty()) text.append(cut(line, ' ').second) += '\n';
  }
  return text;
}

}  // namespace davit::standalone
