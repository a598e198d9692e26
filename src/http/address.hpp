// TCP addresses as people write them (HOST:PORT, URLs), and sockets listening on them.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/text.hpp"

namespace davit::http {

struct Address {
  // A name or an IP address, without brackets.
  std::string host;
  std::uint16_t port = 0;

  [[nodiscard]] std::string text() const;
  auto operator<=>(const Address&) const = default;
};

// "HOST:PORT" or "[IPV6]:PORT". An empty host means every interface, with IPv4 and IPv6.
Result<Address> parse_address(std::string_view text);
// Whether `host` is "localhost" or a loopback address, judged without a look-up.
bool is_loopback(std::string_view host);

bool is_ip_address(const std::string& host);

// The host at which others reach a listener. For one on every interface, that is POD_IP if it is set.
std::string own_host(const Address& listening);

struct Url {
  std::string scheme;
  Address address;
  // With the query; empty or starting with a slash.
  std::string path;

  [[nodiscard]] std::string origin() const;
};

// An http:// or https:// URL. Credentials before the host are dropped.
Result<Url> parse_url(std::string_view text);

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = 0;

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

// May block on DNS. IPv4 is preferred, since that is where most engines listen.
Result<SocketAddress> resolve(const Address& address);
// Every IP address of that family that the name has, in order. Code::not_found means that DNS says it has none.
Result<Strings> resolve_all(const std::string& host);

struct Listener {
  Descriptor socket;
  // With the port that was chosen, when 0 was asked for.
  Address address;

  [[nodiscard]] std::string url(std::string_view scheme = "http") const;
};

Result<Listener> listen_on(const Address& address);
// On an abstract Unix socket with a new name, which stands as the address's host.
Result<Listener> listen_locally();
// Blocks. Code::not_found means that the connection was refused.
Result<Descriptor> connect_to(const Address& address, Duration timeout);
// The other end of a connected socket; empty once that is unknown.
Address peer_of(int socket);
// The next waiting connection, non-blocking and with Nagle's delay off; none, with errno set, if there is none.
Descriptor accept_from(int listening_socket);

}  // namespace davit::http
