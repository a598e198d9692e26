#include "api/traffic.hpp"

namespace davit::api {

void Traffic::add(std::string_view text) {
  const Json read = parse_json(text).value_or(Json());
  for (const auto& [part, table] : {std::pair("endpoints", &endpoints), std::pair("keys", &keys)}) {
    for (const auto& [name, counts] : members_at(read, part)) {
      Counts& totals = (*table)[name];
      for (const auto& [measure, count] : members_at(counts)) {
        const auto amount = static_cast<std::uint64_t>(integer_at(count, ""));
        // Every gateway sees the same replicas.
        const bool is_shared = measure == "replicas" || measure == "prefillReplicas";
        totals[measure] = is_shared ? std::max(totals[measure], amount) : totals[measure] + amount;
      }
    }
  }
}

GatewayAddress read_gateway_address(const Json& registration) {
  const std::string demand_url = secret_entry(registration, "url");
  return {demand_url.substr(0, demand_url.rfind('/')), secret_entry(registration, "inference"),
          text_at(find_item(list_at(registration, "metadata.ownerReferences"), "kind", "Pod"), "name"),
          secret_entry(registration, "token")};
}

}  // namespace davit::api
