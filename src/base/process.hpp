// Child processes, and the signals that ask this one to stop.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"

namespace davit {

struct ProcessSpec {
  // The first is the program, looked up in the PATH of `environment`.
  Strings arguments;
  StringMap environment;
  fs::path working_directory;
  // Whether the kernel kills the child when the thread that started it ends.
  bool dies_with_thread = true;
};

// Descriptors for the child's standard streams; -1 is /dev/null.
struct Streams {
  int input = -1;
  int output = -1;
  int error = -1;
};

struct Pipe {
  Descriptor read_end;
  Descriptor write_end;
};
Result<Pipe> make_pipe();

StringMap current_environment();
Result<fs::path> find_program(const ProcessSpec& command);

// Starts `program` in a session of its own, with default signal handling. The caller must reap it.
Result<pid_t> spawn(const fs::path& program, const ProcessSpec& command, Streams streams);
// Runs the command in this process's place. It returns only if that fails.
Error replace_process(const ProcessSpec& command);
// Waits for a child, and gives its exit code as a shell would: 128 and the number of a signal that ended it.
int reap(pid_t child);
int exit_code_of(int wait_status);

struct ProcessResult {
  int exit_code = 0;
  std::string output;
};
// Runs a short command for its standard output. Past `timeout`, its process group is killed.
Result<ProcessResult> run(const ProcessSpec& command, Duration timeout, int error_stream = -1);

// Every living process below `ancestor`.
std::vector<pid_t> descendants_of(pid_t ancestor);
// For a subreaper: kills and reaps every process below this one that has lost its way back to a child from `spawn`.
void kill_orphans();

// Receives SIGINT, SIGTERM and SIGHUP in place of their usual effect. Create it before any thread.
class StopSignals {
 public:
  StopSignals();
  void wait() const;
  // Whether a signal has come since the last wait.
  [[nodiscard]] bool pending() const;

 private:
  Descriptor signals_;
};

}  // namespace davit
