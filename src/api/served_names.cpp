#include "api/served_names.hpp"

#include "base/encoding.hpp"

namespace davit::api {

void write_served_names(const ServedNames& names, Json& secret) {
  place_at(secret, "metadata.labels")[std::string(served_names_label)] = "true";
  Json& data = place_at(secret, "data");
  data["namespace"] = to_base64(names.endpoint.space);
  data["endpoint"] = to_base64(names.endpoint.name);
  data["domains"] = to_base64(join(names.domains, ","));
  data["tls.crt"] = to_base64(names.certificate);
  data["tls.key"] = to_base64(names.key);
}

ServedNames read_served_names(const Json& secret) {
  const auto entry = [&](std::string_view name) {
    return from_base64(text_at(member(at(secret, "data"), name))).value_or("");
  };
  const std::string domains = entry("domains");
  ServedNames names{.endpoint = {entry("namespace"), entry("endpoint")}};
  for (const std::string_view domain : split(domains, ',')) names.domains.emplace_back(domain);
  names.certificate = entry("tls.crt");
  names.key = entry("tls.key");
  return names;
}

}  // namespace davit::api
