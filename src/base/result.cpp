#include "base/result.hpp"

#include <cerrno>
#include <system_error>

namespace davit {
namespace {

Code code_of_errno(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR: return Code::not_found;
    case EACCES:
    case EPERM:
    case EROFS: return Code::denied;
    case EEXIST: return Code::already_exists;
    case EADDRINUSE: return Code::conflict;
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return Code::no_space;
    case EINVAL:
    case EISDIR: return Code::invalid;
    default: return Code::internal;
  }
}

}  // namespace

Fault Error::fault() const {
  if (code == Code::unavailable) return Fault::peer;
  return code == Code::internal || code == Code::no_space ? Fault::self : Fault::caller;
}

bool Error::retryable() const { return code == Code::conflict || fault() != Fault::caller; }

std::string Error::text() const { return next_step.empty() ? message : fmt::format("{}; {}", message, next_step); }

Failure Failure::within(std::string_view context) && {
  error_.message = fmt::format("{}: {}", context, error_.message);
  return std::move(*this);
}

Failure fail_system(int number, std::string_view action, std::string_view subject) {
  const Code code = code_of_errno(number);
  return fail(Error{
      .code = code,
      .message = fmt::format("cannot {} {}: {}", action, subject, std::generic_category().message(number)),
      .next_step = code == Code::no_space ? "free some space and try again" : "",
  });
}

}  // namespace davit
