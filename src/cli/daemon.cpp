#include "cli/daemon.hpp"

#include <malloc.h>
#include <sys/resource.h>

namespace davit::cli {

StopSignals become_daemon() {
  // Most threads here only wait, and an arena each would keep what every one of them once needed.
  ::mallopt(M_ARENA_MAX, 4);
  // Memory for a large request is kept for the next, which would otherwise fault in every page of it again.
  ::mallopt(M_MMAP_THRESHOLD, 2 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 16 << 20);
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    // Engines inherit this, and some programs size tables by it.
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 1 << 20));
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return {};
}

Result<http::Listener> listen_for(std::string_view flag, const http::Address& address) {
  Result<http::Listener> listener = http::listen_on(address);
  if (listener) return listener;
  const bool is_taken = listener.error().code == Code::conflict;
  return fail(listener.error())
      .next_step("{}choose another address with {}", is_taken ? "stop what uses the port, or " : "", flag);
}

}  // namespace davit::cli
