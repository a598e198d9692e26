#include "api/served_names.hpp"

#include "base/encoding.hpp"

namespace davit::api {
namespace {

constexpr int format = 1;

Json write_state(const ServedNames& names) {
  Json state{{"records", Json::array()}};
  set_unless_empty(state, "uid", names.uid);
  for (const TrackedRecord& record : names.records) {
    Json& stored = state["records"].emplace_back(Json{{"zone", record.zone}, {"name", record.name}});
    if (record.since) stored["since"] = format_time(*record.since);
  }
  if (const CertificateAuthority& authority = names.authority; !authority.certificate.empty()) {
    state["authority"] = {
        {"certificate", authority.certificate}, {"key", authority.key}, {"domains", authority.domains}};
  }
  if (const std::optional<PublishedCertificate>& published = names.published) {
    state["published"] = {{"bucket", published->bucket}, {"key", published->key}, {"sha256", published->sha256}};
  }
  return state;
}

void read_state(const Json& state, ServedNames& names) {
  names.uid = text_at(state, "uid");
  for (const Json& record : list_at(state, "records")) {
    names.records.push_back({text_at(record, "zone"), text_at(record, "name"), parse_time(text_at(record, "since"))});
  }
  const Json& authority = at(state, "authority");
  names.authority = {text_at(authority, "certificate"), text_at(authority, "key"), strings_at(authority, "domains")};
  if (const Json& published = at(state, "published"); !published.is_null()) {
    names.published = {text_at(published, "bucket"), text_at(published, "key"), text_at(published, "sha256")};
  }
}

}  // namespace

void write_served_names(const ServedNames& names, Json& secret) {
  Json stored{{"format", format},
              {"namespace", names.endpoint.ns},
              {"endpoint", names.endpoint.name},
              {"memo", write_state(names)}};
  for (const ServedCertificate& served : names.certificates) {
    stored["sites"].push_back({{"domains", served.domains},
                               {"certificate", served.certificate},
                               {"key", served.key},
                               {"origin", served.origin}});
  }
  place_at(secret, "metadata.labels")[std::string(served_names_label)] = "true";
  place_at(secret, "data.names") = to_base64(to_text(stored));
}

Result<ServedNames> read_served_names(const Json& secret) {
  const Json stored = parse_json(secret_entry(secret, "names")).value_or(Json());
  if (integer_at(stored, "format") != format) {
    return fail(Code::invalid, "the Secret {} is not in format {}", key_of(secret).text(), format)
        .next_step("run the Davit that wrote it, or delete it");
  }
  ServedNames names{.endpoint = {text_at(stored, "namespace"), text_at(stored, "endpoint")}};
  read_state(at(stored, "memo"), names);
  for (const Json& served : list_at(stored, "sites")) {
    names.certificates.push_back({strings_at(served, "domains"), text_at(served, "certificate"), text_at(served, "key"),
                                  text_at(served, "origin")});
  }
  return names;
}

}  // namespace davit::api
