#include "api/served_names.hpp"

#include "base/encoding.hpp"

namespace davit::api {
namespace {

constexpr int format = 1;

}  // namespace

void write_served_names(const ServedNames& names, Json& secret) {
  Json stored{
      {"format", format}, {"namespace", names.endpoint.ns}, {"endpoint", names.endpoint.name}, {"memo", names.memo}};
  for (const Site& site : names.sites) {
    stored["sites"].push_back(
        {{"domains", site.domains}, {"certificate", site.certificate}, {"key", site.key}, {"origin", site.origin}});
  }
  place_at(secret, "metadata.labels")[std::string(served_names_label)] = "true";
  place_at(secret, "data.names") = to_base64(to_text(stored));
}

Result<ServedNames> read_served_names(const Json& secret) {
  const Json stored = parse_json(from_base64(text_at(secret, "data.names")).value_or("")).value_or(Json());
  if (integer_at(stored, "format") != format) {
    return fail(Code::invalid, "the Secret {} is not in format {}", key_of(secret).text(), format)
        .next_step("run the Davit that wrote it, or delete it");
  }
  ServedNames names{.endpoint = {text_at(stored, "namespace"), text_at(stored, "endpoint")}};
  names.memo = members_at(stored, "memo");
  for (const Json& site : list_at(stored, "sites")) {
    names.sites.push_back(
        {strings_at(site, "domains"), text_at(site, "certificate"), text_at(site, "key"), text_at(site, "origin")});
  }
  return names;
}

}  // namespace davit::api
