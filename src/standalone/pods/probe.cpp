#include "standalone/pods/probe.hpp"

#include <poll.h>

#include "http/address.hpp"
#include "standalone/pods/keeper.hpp"

namespace davit::standalone {
namespace {

Result<http::Address> address_in(const Json& action, const Probed& target) {
  const Json& port = at(action, "port");
  const std::int64_t number = port.is_string()
                                  ? integer_at(find_item(list_at(target.container, "ports"), "name", text_at(port)),
                                               "containerPort", parse_number<int>(text_at(port)).value_or(0))
                                  : integer_at(port, "");
  if (number < 1 || number > UINT16_MAX) return fail(Code::invalid, "the container has no port {}", to_text(port));
  return http::Address{text_at_or(action, "host", target.address), static_cast<std::uint16_t>(number)};
}

Result<> get(const Json& action, const Probed& target, Duration timeout, const std::stop_token& stop) {
  static const http::Client client({.verify_peer = false, .use_proxy = false});
  const std::string& path = text_at(action, "path");
  http::Request request{
      .url = fmt::format("{}://{}{}{}", lowercase(text_at_or(action, "scheme", "http")),
                         TRY(address_in(action, target)).text(), path.starts_with('/') ? "" : "/", path),
      .headers = {{"Connection", "close"}},
      .timeout = timeout,
      .stop = stop};
  for (const Json& header : list_at(action, "httpHeaders")) {
    request.headers.emplace_back(text_at(header, "name"), text_at(header, "value"));
  }
  const int status = TRY(client.send(request)).status;
  if (status >= 400) return fail(Code::unavailable, "GET {} answered {}", path, status);
  return {};
}

Result<> connect(const Json& action, const Probed& target, Duration timeout) {
  const http::Address address = TRY(address_in(action, target));
  const http::SocketAddress resolved = TRY(http::resolve(address));
  const Descriptor socket(::socket(resolved.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  int error = ::connect(socket.get(), resolved.get(), resolved.size) == 0 ? 0 : errno;
  socklen_t size = sizeof error;
  if (error == EINPROGRESS && wait_for(socket.get(), POLLOUT, timeout)) {
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) return fail(Code::unavailable, "cannot connect to {}", address.text());
  return {};
}

// gRPC's health check is one message with one field each way, so it needs only HTTP/2.
Result<> check_grpc(const Json& action, const Probed& target, Duration timeout, const std::stop_token& stop) {
  constexpr size_t max_service_bytes = 125;
  constexpr std::string_view serving{"\0\0\0\0\2\x08\1", 7};
  const std::string service = text_at(action, "service").substr(0, max_service_bytes);
  const std::string frame = std::string(4, '\0') + static_cast<char>(service.size() + 2) + '\x0A' +
                            static_cast<char>(service.size()) + service;
  const http::Request request{
      .method = "POST",
      .url = fmt::format("http://{}/grpc.health.v1.Health/Check", TRY(address_in(action, target)).text()),
      .headers = {{"Content-Type", "application/grpc"}, {"TE", "trailers"}},
      .body = frame,
      .timeout = timeout,
      .stop = stop};
  if (TRY(http::Client({.use_proxy = false, .http2_only = true}).send(request)).body != serving) {
    return fail(Code::unavailable, "gRPC reports that it is not serving");
  }
  return {};
}

Result<> execute(const Json& action, const Probed& target, Duration timeout) {
  if (list_at(action, "command").empty()) return fail(Code::invalid, "there is no command to run");
  // Under a keeper, so that it leaves nothing running.
  const Command command = target.launch.beside(strings_at(action, "command"));
  const std::optional<int> exit_code = TRY(KeptProcess::start(command, {}))->wait(timeout, {});
  if (!exit_code) {
    return fail(Code::unavailable, "{} did not finish within {}", command.arguments.front(), format_duration(timeout));
  }
  if (*exit_code != 0) return fail(Code::unavailable, "the command exited with code {}", *exit_code);
  return {};
}

}  // namespace

Result<> perform(const Json& action, const Probed& target, Duration timeout, const std::stop_token& stop) {
  if (action.contains("httpGet")) return get(action["httpGet"], target, timeout, stop);
  if (action.contains("tcpSocket")) return connect(action["tcpSocket"], target, timeout);
  if (action.contains("grpc")) return check_grpc(action["grpc"], target, timeout, stop);
  if (action.contains("exec")) return execute(action["exec"], target, timeout);
  sleep_for(std::min<Duration>(integer_at(action, "sleep.seconds") * 1s, timeout), stop);
  return {};
}

ProbeState::ProbeState(const Json& spec, bool begins_passing, TimePoint started)
    : spec_(spec),
      passing_(begins_passing || spec.is_null()),
      eager_(!passing_ && setting("successThreshold", 1) == 1),
      next_try_(spec.is_null() ? TimePoint::max() : started + setting("initialDelaySeconds", 0) * 1s),
      next_period_(next_try_) {}

void ProbeState::record(bool passed, TimePoint now) {
  const bool counts = passed || now >= next_period_;
  if (counts) {
    next_period_ = now + setting("periodSeconds", 10) * 1s;
    successes_ = passed ? successes_ + 1 : 0;
    failures_ = passed ? 0 : failures_ + 1;
  }
  passing_ = passing_ ? !has_failed() : successes_ >= setting("successThreshold", 1);
  eager_ = eager_ && !passed;
  next_try_ = eager_ ? std::min(next_period_, now + eager_pace_.next()) : next_period_;
}

std::int64_t ProbeState::setting(std::string_view name, std::int64_t fallback) const {
  const std::int64_t value = std::min<std::int64_t>(integer_at(spec_, name), INT32_MAX);
  return value > 0 ? value : fallback;
}

}  // namespace davit::standalone
