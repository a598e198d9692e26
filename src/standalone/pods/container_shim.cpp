#include "standalone/pods/container_shim.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "standalone/pods/log_file.hpp"

namespace davit::standalone {
namespace {

// It still names the running binary after an upgrade has replaced the file.
constexpr const char* own_binary = "/proc/self/exe";
constexpr int cannot_run_code = 127;

Descriptor watch_for_exits() {
  sigset_t signals;
  ::sigemptyset(&signals);
  // The others are only blocked: Davit decides when a program stops, even if a service manager signals everything.
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&signals, number);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(::signalfd(-1, &signals, SFD_CLOEXEC));
}

// When either end of a pipe closes, the kernel signals the owner of the other. Both ends close when this process dies.
Result<Pipe> kill_at_death(pid_t group) {
  Pipe pipe = TRY(make_pipe());
  for (const int end : {pipe.read_end.get(), pipe.write_end.get()}) {
    ::fcntl(end, F_SETOWN, -group);
    ::fcntl(end, F_SETSIG, SIGKILL);
    ::fcntl(end, F_SETFL, O_ASYNC);
  }
  return pipe;
}

class ContainerShim {
 public:
  ContainerShim(pid_t program, Descriptor output, LogWriter& log)
      : program_(program), output_(std::move(output)), log_(log) {}

  int run(const Descriptor& signals, const ProcessSpec& cleanup) {
    for (bool is_parent_alive = true; is_parent_alive && !exit_code_;) {
      std::array<pollfd, 3> sources{
          {{output_.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
      ::poll(sources.data(), sources.size(), -1);
      if (sources[0].revents != 0) copy_output();
      if (sources[1].revents != 0 && read_some(signals.get())) reap_ended();
      if (sources[2].revents == 0 || exit_code_) continue;
      is_parent_alive = read_some(STDIN_FILENO).has_value();
      if (is_parent_alive) ::kill(-program_, SIGTERM);
    }
    if (!cleanup.arguments.empty()) std::ignore = davit::run(cleanup, 1min);
    do {
      for (const pid_t process : descendants_of(::getpid())) ::kill(process, SIGKILL);
    } while (reap_ended() && sleep_for(2ms, {}));
    while (output_ && wait_for(output_.get(), POLLIN, 0s)) copy_output();
    return exit_code_.value_or(cannot_run_code);
  }

 private:
  // Empty at the end of the input.
  std::optional<std::string_view> read_some(int fd) {
    const ssize_t got = ::read(fd, block_.data(), block_.size());
    return got > 0 ? std::optional(std::string_view(block_.data(), got)) : std::nullopt;
  }

  void copy_output() {
    if (const auto text = read_some(output_.get())) {
      log_.write(*text);
    } else {
      output_ = {};
    }
  }

  // Whether any child is left.
  bool reap_ended() {
    int status = 0;
    pid_t ended = 0;
    while ((ended = ::waitpid(-1, &status, WNOHANG)) > 0) {
      if (ended == program_) exit_code_ = exit_code_of(status);
    }
    return ended == 0;
  }

  pid_t program_;
  Descriptor output_;
  LogWriter& log_;
  std::optional<int> exit_code_;
  std::array<char, 65536> block_{};
};

Result<int> run_program(const Strings& arguments, LogWriter& log) {
  const Descriptor signals = watch_for_exits();
  Pipe output = TRY(make_pipe());
  const ProcessSpec command{.arguments = {arguments.begin() + 3, arguments.end()},
                            .environment = current_environment()};
  const pid_t program =
      TRY(spawn(arguments[2], command, {.output = output.write_end.get(), .error = output.write_end.get()}));
  output.write_end = {};
  const Pipe death_signal = TRY(kill_at_death(program));
  return ContainerShim(program, std::move(output.read_end), log)
      .run(signals, {strings_at(parse_json(arguments[1]).value_or(Json())), command.environment});
}

}  // namespace

int run_shim(const Strings& arguments) {
  if (arguments.size() < 4) return cannot_run_code;
  ::prctl(PR_SET_NAME, std::string(shim_name).c_str());
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  LogWriter log(arguments[0]);
  const Result<int> exit_code = run_program(arguments, log);
  if (!exit_code) log.write(exit_code.error().text());
  return exit_code.value_or(cannot_run_code);
}

Result<fs::path> locate_program(const ProcessSpec& command) {
  return command.arguments.front() == "davit" ? own_binary : find_program(command);
}

Result<std::unique_ptr<ShimProcess>> ShimProcess::start(const ProcessSpec& command, const fs::path& log,
                                                        const Strings& cleanup) {
  const fs::path program = TRY(locate_program(command));
  ProcessSpec shim = command;
  shim.arguments.insert(shim.arguments.begin(), {std::string(shim_name), log, to_text(cleanup), program});
  shim.dies_with_thread = false;
  Pipe control_pipe = TRY(make_pipe());
  Pipe exit_signal = TRY(make_pipe());
  const pid_t pid =
      TRY(spawn(own_binary, shim, {.input = control_pipe.read_end.get(), .output = exit_signal.write_end.get()}));
  return std::make_unique<ShimProcess>(pid, std::move(control_pipe.write_end), std::move(exit_signal.read_end),
                                       ProcessSpec{cleanup, command.environment});
}

ShimProcess::ShimProcess(pid_t shim, Descriptor control_pipe, Descriptor exit_signal, ProcessSpec cleanup)
    : shim_(shim),
      cleanup_(std::move(cleanup)),
      control_pipe_(std::move(control_pipe)),
      exit_signal_(std::move(exit_signal)) {}

std::optional<int> ShimProcess::wait(Duration timeout, const std::stop_token& stop) {
  if (exit_code_) return exit_code_;
  const Descriptor stopped(::eventfd(0, EFD_CLOEXEC));
  const std::stop_callback interrupt(stop, [&] { ::eventfd_write(stopped.get(), 1); });
  std::array<pollfd, 2> sources{{{exit_signal_.get(), POLLIN, 0}, {stopped.get(), POLLIN, 0}}};
  ::poll(
      sources.data(), sources.size(),
      static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Duration>(timeout, 0s, 24h)).count()));
  if (sources[0].revents != 0) collect();
  return exit_code_;
}

void ShimProcess::terminate() { std::ignore = write_all(control_pipe_.get(), "T", "the shim"); }

int ShimProcess::kill() {
  control_pipe_ = {};
  if (!exit_code_) collect();
  return *exit_code_;
}

void ShimProcess::collect() {
  siginfo_t ended{};
  TEMP_FAILURE_RETRY(::waitid(P_PID, shim_, &ended, WEXITED | WNOWAIT));
  exit_code_ = reap(shim_);
  if (ended.si_code == CLD_EXITED) return;
  if (!cleanup_.arguments.empty()) std::ignore = run(cleanup_, 1min);
  kill_orphans();
}

}  // namespace davit::standalone
