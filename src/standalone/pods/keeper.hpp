// Each container's program runs under a keeper: this binary again, as a small process that writes the log and adopts
// every orphan. It holds one end of a pipe from Davit. When the program exits or the pipe closes, as the kernel makes
// it do however Davit dies, the keeper kills all that is left below it. If the keeper itself is killed, the kernel
// kills the program's process group, and Davit, which must be a subreaper, kills the rest.
#pragma once

#include <stop_token>

#include "base/process.hpp"

namespace davit::standalone {

// The name under which the binary acts as a keeper.
inline constexpr std::string_view keeper_name = "pod-keeper";

// The keeper's `main`. Its arguments are the log, the last command as a JSON list, the program, and the program's
// arguments.
int run_keeper(const Strings& arguments);

// The program `davit` is this very binary. Any other is looked up as a shell would.
Result<fs::path> locate_program(const Command& command);

// Davit's handle on a kept program. Destroying it kills the program and waits until all of it is gone.
class KeptProcess {
 public:
  // The keeper runs `last_command`, unless it is empty, before it kills anything. With no log, output is dropped.
  static Result<std::unique_ptr<KeptProcess>> start(const Command& command, const fs::path& log,
                                                    const Strings& last_command = {});
  KeptProcess(pid_t keeper, Descriptor lifeline, Descriptor exit_signal, Command last_command);
  ~KeptProcess() { kill(); }

  // The exit code, once there is one. Empty if `timeout` passed or `stop` was requested first.
  std::optional<int> wait(Duration timeout, const std::stop_token& stop);
  // Sends SIGTERM to the program's process group.
  void terminate();
  // Returns the exit code.
  int kill();
  [[nodiscard]] pid_t keeper() const { return keeper_; }

 private:
  void collect();

  pid_t keeper_;
  Command last_command_;
  Descriptor lifeline_;
  // The keeper's standard output, which closes when it exits.
  Descriptor exit_signal_;
  std::optional<int> exit_code_;
};

}  // namespace davit::standalone
