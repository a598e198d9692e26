// Each container's program runs under a shim: this binary again, as a small process that writes the log and adopts
// every orphan. It holds one end of a pipe from Davit. When the program exits or the pipe closes, as the kernel makes
// it do however Davit dies, the shim kills all that is left below it. If the shim itself is killed, the kernel
// kills the program's process group, and Davit, which must be a subreaper, kills the rest.
#pragma once

#include <stop_token>

#include "base/process.hpp"

namespace davit::standalone {

// The name under which the binary acts as a shim, and under which `ps` shows one.
inline constexpr std::string_view shim_name = "pod-keeper";

// The shim's `main`. Its arguments are the log, the clean-up command as a JSON list, the program, and the program's
// arguments.
int run_shim(const Strings& arguments);

// The program `davit` is this very binary. Any other is looked up as a shell would.
Result<fs::path> locate_program(const ProcessSpec& command);

// Davit's handle on a program that runs under a shim. Destroying it kills the program and waits until all of it is
// gone.
class ShimProcess {
 public:
  // The shim runs `cleanup`, unless it is empty, before it kills anything. With no log, output is dropped.
  static Result<std::unique_ptr<ShimProcess>> start(const ProcessSpec& command, const fs::path& log,
                                                    const Strings& cleanup = {});
  ShimProcess(pid_t shim, Descriptor control_pipe, Descriptor exit_signal, ProcessSpec cleanup);
  ~ShimProcess() { kill(); }

  // The exit code, once there is one. Empty if `timeout` passed or `stop` was requested first.
  std::optional<int> wait(Duration timeout, const std::stop_token& stop);
  // Sends SIGTERM to the program's process group.
  void terminate();
  // Returns the exit code.
  int kill();
  [[nodiscard]] pid_t pid() const { return shim_; }

 private:
  void collect();

  pid_t shim_;
  ProcessSpec cleanup_;
  Descriptor control_pipe_;
  // The shim's standard output, which closes when it exits.
  Descriptor exit_signal_;
  std::optional<int> exit_code_;
};

}  // namespace davit::standalone
