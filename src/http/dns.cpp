#include "http/dns.hpp"

#include <arpa/inet.h>
#include <resolv.h>

#include <array>

namespace davit::http {
namespace {

std::string text_of(const ns_msg& message, const ns_rr& record) {
  std::array<char, NS_MAXDNAME> text{};
  if (record.type == ns_t_ns) {
    ::dn_expand(ns_msg_base(message), ns_msg_end(message), record.rdata, text.data(), text.size());
  } else if (record.rdlength == (record.type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ)) {
    ::inet_ntop(record.type == ns_t_a ? AF_INET : AF_INET6, record.rdata, text.data(), text.size());
  }
  return lowercase(text.data());
}

Strings look_up(const std::string& name, ns_type type, const Address& server) {
  struct __res_state state{};
  if (::res_ninit(&state) != 0) return {};
  state.retrans = 2;
  state.retry = 1;
  if (!server.host.empty()) {
    state.nscount = 1;
    state.nsaddr_list[0] = {.sin_family = AF_INET, .sin_port = htons(server.port)};
    ::inet_pton(AF_INET, server.host.c_str(), &state.nsaddr_list[0].sin_addr);
  }
  std::array<unsigned char, 4096> answer{};
  const int size = ::res_nquery(&state, name.c_str(), ns_c_in, type, answer.data(), answer.size());
  ::res_nclose(&state);

  Strings found;
  ns_msg message{};
  if (size < 0 || ::ns_initparse(answer.data(), std::min<int>(size, answer.size()), &message) != 0) return found;
  ns_rr record{};
  for (int i = 0; ::ns_parserr(&message, ns_s_an, i, &record) == 0; ++i) {
    if (record.type == type) found.push_back(text_of(message, record));
  }
  return found;
}

}  // namespace

Strings look_up_addresses(const std::string& name, const Address& server) {
  Strings found = look_up(name, ns_t_a, server);
  return found.empty() ? look_up(name, ns_t_aaaa, server) : found;
}

Strings look_up_name_servers(const std::string& zone, const Address& server) { return look_up(zone, ns_t_ns, server); }

}  // namespace davit::http
