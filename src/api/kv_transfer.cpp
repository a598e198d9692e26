#include "api/kv_transfer.hpp"

#include "base/pattern.hpp"

namespace davit::api {
namespace {

// A command line can refer to a long variable many times.
constexpr size_t longest_expansion = size_t{256} << 10;

// Replaces $(NAME), ${NAME} and $NAME where the container spells the value out.
std::string with_variables(std::string_view text, const Json::array_t& variables) {
  constexpr std::string_view name_characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  std::string expanded;
  for (size_t sign = text.find('$'); sign != std::string_view::npos && expanded.size() < longest_expansion;
       sign = text.find('$')) {
    expanded += text.substr(0, sign);
    text.remove_prefix(sign + 1);
    const size_t bracket = text.starts_with('(') || text.starts_with('{') ? 1 : 0;
    const std::string_view name = text.substr(bracket, text.find_first_not_of(name_characters, bracket) - bracket);
    const std::string& value = text_at(find_item(variables, "name", name), "value");
    expanded += value.empty() ? "$" : value;
    if (!value.empty()) text.remove_prefix(std::min(name.size() + 2 * bracket, text.size()));
  }
  return expanded.append(text);
}

// Zero if it is not given. What lies between a name and its value differs among JSON, dotted flags and shells' quotes.
template <class Number>
Number number_after(std::string_view text, std::string_view name) {
  const std::optional<std::string> digits = find_pattern(text, fmt::format(R"((?s).*{}[\s"'\\:=]+(\d+))", name));
  return parse_number<Number>(digits.value_or("")).value_or(0);
}

}  // namespace

KvTransfer read_kv_transfer(const Json& container) {
  const std::string text =
      with_variables(join(strings_at(container, "command"), " ") + ' ' + join(strings_at(container, "args"), " "),
                     list_at(container, "env"));
  KvTransfer transfer;
  // NIXL's may be one of a MultiConnector's. The other connectors either keep a cache, or, like Mooncake's, MoRI-IO's
  // and LMCache's, expect their own router to put other fields in kv_transfer_params.
  if (matches_pattern(text, "--kv[-_]transfer[-_]config") &&
      matches_pattern(text, R"(kv_connector[\s"'\\:=]+Nixl(Pull|Push)?Connector\b)")) {
    transfer.protocol = TransferProtocol::vllm;
    if (const auto seconds = number_after<std::int32_t>(text, "kv_lease_duration"); seconds > 0) {
      transfer.lease = seconds * 1s;
    }
  } else if (matches_pattern(text, R"(--disaggregation-mode[\s"'\\=]+(prefill|decode|\$))")) {
    transfer.protocol = TransferProtocol::sglang;
    if (const auto port = number_after<std::uint16_t>(text, "--disaggregation-bootstrap-port"); port > 0) {
      transfer.bootstrap_port = port;
    }
  }
  return transfer;
}

}  // namespace davit::api
