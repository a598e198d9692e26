#include "base/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <mutex>
#include <set>

namespace davit {
namespace {

// Those that `spawn` has started and `reap` has yet to wait for.
std::mutex spawned_mutex;
std::set<pid_t> spawned;

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error); entry != fs::directory_iterator(); entry.increment(error)) {
    const auto pid = parse_number<pid_t>(entry->path().filename().native());
    if (!pid) continue;
    // "PID (NAME) STATE PARENT ...", where NAME may hold anything.
    const std::string stat = read_file(entry->path() / "stat").value_or("");
    const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    if (fields.size() > 2) children.emplace(parse_number<pid_t>(fields[2]).value_or(0), *pid);
  }
  return children;
}

std::vector<char*> as_c_array(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Strings as_assignments(const StringMap& environment) {
  Strings variables;
  for (const auto& [name, value] : environment) variables.push_back(fmt::format("{}={}", name, value));
  return variables;
}

bool is_program(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

// Runs between vfork and exec, in the parent's memory, so it makes system calls only.
bool prepare_child(const char* directory, const std::array<int, 3>& streams) {
  for (int number = 1; number < SIGRTMIN; ++number) ::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  for (int target = 0; target < 3; ++target) {
    if (::dup2(streams[target], target) < 0) return false;
  }
  ::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  return ::setsid() >= 0 && (*directory == '\0' || ::chdir(directory) == 0);
}

}  // namespace

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_system(errno, "create", "a pipe");
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

StringMap current_environment() {
  StringMap variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace(cut(*entry, '='));
  return variables;
}

Result<fs::path> find_program(const ProcessSpec& command) {
  const std::string& name = command.arguments.at(0);
  if (name.contains('/')) {
    fs::path path = fs::absolute(command.working_directory / name);
    if (is_program(path)) return path;
    return fail(Code::not_found, "{} is not an executable file", path.native());
  }
  const auto folders = command.environment.find("PATH");
  const std::string search = folders == command.environment.end() ? "/usr/bin:/bin" : folders->second;
  for (const std::string_view folder : split(search, ':')) {
    if (const fs::path path = fs::path(folder) / name; is_program(path)) return fs::absolute(path);
  }
  return fail(Code::not_found, "the program \"{}\" is not on PATH", name);
}

Result<pid_t> spawn(const fs::path& program, const ProcessSpec& command, Streams streams) {
  const Strings variables = as_assignments(command.environment);
  const auto arguments = as_c_array(command.arguments);
  const auto environment = as_c_array(variables);
  const Descriptor nothing = TRY(open_file("/dev/null", O_RDWR));
  std::array descriptors{streams.input, streams.output, streams.error};
  std::ranges::replace(descriptors, -1, nothing.get());
  Pipe report = TRY(make_pipe());

  std::unique_lock lock(spawned_mutex);
  // fork takes longer the more memory this process has, and posix_spawn cannot tie a child's life to its thread's.
  // NOLINTNEXTLINE(bugprone-unsafe-functions): only this thread waits, and only until the exec.
  const pid_t child = ::vfork();
  if (child < 0) return fail_system(errno, "start", program.native());
  if (child == 0) {
    if (prepare_child(command.working_directory.c_str(), descriptors)) {
      if (command.dies_with_thread) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::execve(program.c_str(), arguments.data(), environment.data());
    }
    const int error = errno;
    ::_exit(::write(report.write_end.get(), &error, sizeof error) < 0 ? 126 : 127);
  }

  spawned.insert(child);
  lock.unlock();

  // A successful exec closes the pipe with nothing written.
  report.write_end = {};
  int error = 0;
  if (TEMP_FAILURE_RETRY(::read(report.read_end.get(), &error, sizeof error)) <= 0) return child;
  reap(child);
  return fail_system(error, "start", program.native());
}

Error replace_process(const ProcessSpec& command) {
  const Result<fs::path> program = find_program(command);
  if (!program) return program.error();
  const Strings variables = as_assignments(command.environment);
  ::execve(program->c_str(), as_c_array(command.arguments).data(), as_c_array(variables).data());
  return Result<>(fail_system(errno, "start", program->native())).error();
}

int reap(pid_t child) {
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  const std::scoped_lock lock(spawned_mutex);
  spawned.erase(child);
  return exit_code_of(status);
}

int exit_code_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

Result<ProcessResult> run(const ProcessSpec& command, Duration timeout, int error_stream) {
  constexpr size_t output_limit = size_t{1} << 20;
  const TimePoint deadline = Clock::now() + timeout;
  Pipe output = TRY(make_pipe());
  const pid_t child =
      TRY(spawn(TRY(find_program(command)), command, {.output = output.write_end.get(), .error = error_stream}));
  output.write_end = {};

  ProcessResult finished;
  std::array<char, 4096> block{};
  while (Clock::now() < deadline && wait_for(output.read_end.get(), POLLIN, deadline - Clock::now())) {
    const ssize_t got = ::read(output.read_end.get(), block.data(), block.size());
    if (got <= 0) break;
    if (finished.output.size() < output_limit) finished.output.append(block.data(), got);
  }
  siginfo_t ended{};
  while (::waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0) {
    if (Clock::now() >= deadline) break;
    sleep_for(1ms, {});
  }
  // The child is not reaped yet, so its id cannot have passed to another process.
  ::kill(-child, SIGKILL);
  finished.exit_code = reap(child);
  if (ended.si_pid != 0) return finished;
  return fail(Code::unavailable, "{} did not finish within {}", command.arguments[0], format_duration(timeout));
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children = children_by_parent();
  std::vector<pid_t> found{ancestor};
  for (size_t next = 0; next < found.size(); ++next) {
    while (auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

// The children of each that is killed are adopted in turn, and found by the next pass.
void kill_orphans() {
  for (bool has_killed = true; std::exchange(has_killed, false); sleep_for(2ms, {})) {
    const std::scoped_lock lock(spawned_mutex);
    for (const auto& [parent, child] : children_by_parent()) {
      if (parent != ::getpid() || spawned.contains(child) || ::kill(child, SIGKILL) != 0) continue;
      ::waitpid(child, nullptr, WNOHANG);
      has_killed = true;
    }
  }
}

StopSignals::StopSignals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) ::sigaddset(&signals, number);
  // Under nohup, a hang-up stays ignored.
  struct sigaction hangup{};
  if (::sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN) ::sigaddset(&signals, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Descriptor(::signalfd(-1, &signals, SFD_CLOEXEC));
}

void StopSignals::wait() const {
  signalfd_siginfo received{};
  TEMP_FAILURE_RETRY(::read(signals_.get(), &received, sizeof received));
}

bool StopSignals::pending() const { return wait_for(signals_.get(), POLLIN, 0s); }

}  // namespace davit
