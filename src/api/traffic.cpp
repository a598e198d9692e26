#include "api/traffic.hpp"

#include "base/encoding.hpp"

namespace davit::api {

void Traffic::add(std::string_view text) {
  const Json read = parse_json(text).value_or(Json());
  for (const auto& [part, table] : {std::pair("endpoints", &endpoints), std::pair("keys", &keys)}) {
    for (const auto& [name, counts] : members_at(read, part)) {
      Counts& totals = (*table)[name];
      for (const auto& [measure, count] : members_at(counts)) {
        const auto amount = static_cast<std::uint64_t>(integer_at(count, ""));
        // Every gateway sees the same replicas.
        totals[measure] = measure == "replicas" ? std::max(totals[measure], amount) : totals[measure] + amount;
      }
    }
  }
}

GatewayAddress read_gateway_address(const Json& registration) {
  const auto field = [&](std::string_view path) { return from_base64(text_at(registration, path)).value_or(""); };
  const std::string demand_url = field("data.url");
  return {demand_url.substr(0, demand_url.rfind('/')), field("data.inference"),
          text_at(find_item(list_at(registration, "metadata.ownerReferences"), "kind", "Pod"), "name"),
          field("data.token")};
}

}  // namespace davit::api
