#include "standalone/pods/keeper.hpp"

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

class Keeper {
 public:
  Keeper(pid_t program, Descriptor output, LogWriter& log) : program_(program), output_(std::move(output)), log_(log) {}

  int run(const Descriptor& signals, const Command& last) {
    for (bool davit_is_there = true; davit_is_there && !exit_code_;) {
      std::array<pollfd, 3> sources{
          {{output_.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
      ::poll(sources.data(), sources.size(), -1);
      if (sources[0].revents != 0) copy_output();
      if (sources[1].revents != 0 && read_some(signals.get())) reap_ended();
      if (sources[2].revents == 0 || exit_code_) continue;
      davit_is_there = read_some(STDIN_FILENO).has_value();
      if (davit_is_there) ::kill(-program_, SIGTERM);
    }
    if (!last.arguments.empty()) std::ignore = davit::run(last, 1min);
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

Result<int> keep(const Strings& arguments, LogWriter& log) {
  const Descriptor signals = watch_for_exits();
  Pipe output = TRY(make_pipe());
  const Command command{.arguments = {arguments.begin() + 3, arguments.end()}, .environment = current_environment()};
  const pid_t program =
      TRY(spawn(arguments[2], command, {.output = output.write_end.get(), .error = output.write_end.get()}));
  output.write_end = {};
  const Pipe last_resort = TRY(kill_at_death(program));
  return Keeper(program, std::move(output.read_end), log)
      .run(signals, {strings_at(parse_json(arguments[1]).value_or(Json())), command.environment});
}

}  // namespace

int run_keeper(const Strings& arguments) {
  if (arguments.size() < 4) return cannot_run_code;
  ::prctl(PR_SET_NAME, std::string(keeper_name).c_str());
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  LogWriter log(arguments[0]);
  const Result<int> exit_code = keep(arguments, log);
  if (!exit_code) log.write(exit_code.error().text());
  return exit_code.value_or(cannot_run_code);
}

Result<fs::path> locate_program(const Command& command) {
  return command.arguments.front() == "davit" ? own_binary : find_program(command);
}

Result<std::unique_ptr<KeptProcess>> KeptProcess::start(const Command& command, const fs::path& log,
                                                        const Strings& last_command) {
  const fs::path program = TRY(locate_program(command));
  Command keeper = command;
  keeper.arguments.insert(keeper.arguments.begin(), {std::string(keeper_name), log, to_text(last_command), program});
  keeper.dies_with_thread = false;
  Pipe lifeline = TRY(make_pipe());
  Pipe exit_signal = TRY(make_pipe());
  const pid_t pid =
      TRY(spawn(own_binary, keeper, {.input = lifeline.read_end.get(), .output = exit_signal.write_end.get()}));
  return std::make_unique<KeptProcess>(pid, std::move(lifeline.write_end), std::move(exit_signal.read_end),
                                       Command{last_command, command.environment});
}

KeptProcess::KeptProcess(pid_t keeper, Descriptor lifeline, Descriptor exit_signal, Command last_command)
    : keeper_(keeper),
      last_command_(std::move(last_command)),
      lifeline_(std::move(lifeline)),
      exit_signal_(std::move(exit_signal)) {}

std::optional<int> KeptProcess::wait(Duration timeout, const std::stop_token& stop) {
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

void KeptProcess::terminate() { std::ignore = write_all(lifeline_.get(), "T", "the keeper"); }

int KeptProcess::kill() {
  lifeline_ = {};
  if (!exit_code_) collect();
  return *exit_code_;
}

void KeptProcess::collect() {
  siginfo_t ended{};
  TEMP_FAILURE_RETRY(::waitid(P_PID, keeper_, &ended, WEXITED | WNOWAIT));
  exit_code_ = reap(keeper_);
  if (ended.si_code == CLD_EXITED) return;
  if (!last_command_.arguments.empty()) std::ignore = run(last_command_, 1min);
  kill_orphans();
}

}  // namespace davit::standalone
