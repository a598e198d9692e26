// A container's output on disk. Each line opens with its time, and only the newest ten megabytes are kept.
#pragma once

#include "base/files.hpp"

namespace davit::standalone {

// Output that cannot be written, as on a full disk, is dropped, so that the container is never held up.
class LogWriter {
 public:
  explicit LogWriter(fs::path path);
  LogWriter(const LogWriter&) = delete;
  LogWriter& operator=(const LogWriter&) = delete;
  ~LogWriter();

  void write(std::string_view output);

 private:
  void open();

  fs::path path_;
  Descriptor file_;
  size_t size_ = 0;
  // A line that has yet to end.
  std::string partial_;
};

// Follows a log across rotations.
class LogReader {
 public:
  explicit LogReader(fs::path path);

  // The whole lines that are new since the last call.
  std::string read();

 private:
  fs::path path_;
  Descriptor file_;
  std::string unread_;
};

// Moves a log aside as that of the previous run.
void move_to_previous(const fs::path& path, const fs::path& previous);

std::string_view last_lines(std::string_view lines, size_t count);
std::string_view lines_since(std::string_view stamped_lines, std::string_view stamp);
std::string without_stamps(std::string_view stamped_lines);

}  // namespace davit::standalone
