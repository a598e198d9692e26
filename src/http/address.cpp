#include "http/address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>

#include <array>
#include <cstring>
#include <memory>
#include <set>

#include "base/encoding.hpp"

namespace davit::http {
namespace {

void set_socket_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

std::uint16_t bound_port(int socket) {
  sockaddr_in6 bound{};  // Both families keep the port at the same offset.
  socklen_t size = sizeof bound;
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&bound), &size);
  return ntohs(bound.sin6_port);
}

Result<std::vector<SocketAddress>> look_up(const Address& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    return fail(error == EAI_NONAME || error == EAI_NODATA ? Code::not_found : Code::unavailable,
                "cannot resolve {}: {}", address.host, ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  std::vector<SocketAddress> v4;
  std::vector<SocketAddress> v6;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    SocketAddress& added = (each->ai_family == AF_INET ? v4 : v6).emplace_back(SocketAddress{.size = each->ai_addrlen});
    std::memcpy(&added.storage, each->ai_addr, each->ai_addrlen);
  }
  return v4.empty() ? v6 : v4;
}

Address written(const SocketAddress& address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(address.get(), address.size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  // A socket for both families shows its IPv4 peers as IPv6 addresses.
  constexpr std::string_view mapped = "::ffff:";
  std::string_view name = host.data();
  if (name.starts_with(mapped) && name.contains('.')) name.remove_prefix(mapped.size());
  return {std::string(name), parse_number<std::uint16_t>(port.data()).value_or(0)};
}

// Of both families, unless the kernel has no IPv6.
std::string every_interface() {
  return Descriptor(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)) ? "::" : "0.0.0.0";
}

}  // namespace

std::string Address::text() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

Result<Address> parse_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto port =
      colon == std::string_view::npos ? std::nullopt : parse_number<std::uint16_t>(text.substr(colon + 1));
  if (!port) return fail(Code::invalid, "\"{}\" is not HOST:PORT", text).next_step("write it like 127.0.0.1:8080");
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return Address{host.empty() ? every_interface() : lowercase(host), *port};
}

bool is_loopback(std::string_view host) {
  const std::string name = lowercase(host);
  in_addr v4{};
  in6_addr v6{};
  if (::inet_pton(AF_INET, name.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (::inet_pton(AF_INET6, name.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return name == "localhost";
}

std::string Url::origin() const { return fmt::format("{}://{}", scheme, address.text()); }

Result<Url> parse_url(std::string_view text) {
  Url url{.scheme = lowercase(cut(text, ':').first)};
  if ((url.scheme != "http" && url.scheme != "https") || !text.substr(url.scheme.size()).starts_with("://")) {
    return fail(Code::invalid, "\"{}\" is not a URL", text).next_step("write it like http://127.0.0.1:8000");
  }
  const std::string_view rest = text.substr(url.scheme.size() + 3);
  const size_t path = std::min(rest.find_first_of("/?#"), rest.size());
  std::string authority(rest.substr(0, path));
  authority.erase(0, authority.rfind('@') + 1);
  if (authority.empty()) return fail(Code::invalid, "\"{}\" names no host", text);
  if (!authority.contains(':') || authority.ends_with(']')) authority += url.scheme == "https" ? ":443" : ":80";
  url.address = TRY(parse_address(authority));
  url.path = rest.substr(path);
  return url;
}

std::string Listener::url(std::string_view scheme) const { return fmt::format("{}://{}", scheme, address.text()); }

Result<SocketAddress> resolve(const Address& address) { return TRY(look_up(address)).front(); }

Result<Strings> resolve_all(const std::string& host) {
  std::set<std::string> hosts;
  for (const SocketAddress& found : TRY(look_up({host}))) hosts.insert(written(found).host);
  return Strings(hosts.begin(), hosts.end());
}

Result<Listener> listen_on(const Address& address) {
  const SocketAddress resolved = TRY(resolve(address));
  Descriptor socket(::socket(resolved.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return fail_system(errno, "listen on", address.text());
  if (address.host == "::") set_socket_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  set_socket_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  set_socket_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);  // Accepted sockets inherit it.
  if (::bind(socket.get(), resolved.get(), resolved.size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    return fail_system(errno, "listen on", address.text());
  }
  const Address bound{address.host, bound_port(socket.get())};
  return Listener{std::move(socket), bound};
}

Result<Listener> listen_locally() {
  const std::string name = "davit-" + to_hex(random_bytes(12));
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], name.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return fail_system(errno, "listen on", name);
  }
  return Listener{std::move(socket), {name}};
}

Result<Descriptor> connect_to(const Address& address, Duration timeout) {
  const SocketAddress resolved = TRY(resolve(address));
  Descriptor socket(::socket(resolved.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  int error = !socket || ::connect(socket.get(), resolved.get(), resolved.size) != 0 ? errno : 0;
  if (error == EINPROGRESS) {
    error = ETIMEDOUT;
    socklen_t size = sizeof error;
    if (wait_for(socket.get(), POLLOUT, timeout)) ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error == 0) return socket;
  if (error == ECONNREFUSED) return fail(Code::not_found, "nothing listens on {}", address.text());
  return fail_system(error, "connect to", address.text());
}

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return ::inet_pton(AF_INET, host.c_str(), &parsed) == 1 || ::inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

Address peer_of(int socket) {
  SocketAddress peer{.size = sizeof(sockaddr_storage)};
  const bool is_known = ::getpeername(socket, reinterpret_cast<sockaddr*>(&peer.storage), &peer.size) == 0;
  return is_known && peer.storage.ss_family != AF_UNIX ? written(peer) : Address();
}

Descriptor accept_from(int listening_socket) {
  return Descriptor(::accept4(listening_socket, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

std::string own_host(const Address& listening) {
  if (listening.host != "0.0.0.0" && listening.host != "::") return listening.host;
  const std::string pod_ip = environment("POD_IP");
  return pod_ip.empty() ? "127.0.0.1" : pod_ip;
}

}  // namespace davit::http
