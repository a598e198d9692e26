#include "api/served_names.hpp"
#include "controllers/exposure/certificates.hpp"
#include "http/identity.hpp"
#include "support.hpp"

namespace davit::controllers::exposure {
namespace {

constexpr Duration day = 24h;

TEST(GeneratedCertificate, IsRenewedBeforeItCountsAsExpiringUnderTheSameAuthority) {
  const Strings domains{"chat.default.localhost"};
  const WallTime start = WallClock::now();
  api::ServedNames names;
  const api::ServedCertificate first = generate_certificate(domains, names, start).value();
  const std::string authority = names.authority.certificate;
  names.certificates = {first};
  EXPECT_EQ(generate_certificate(domains, names, start + 274 * day), first);

  const api::ServedCertificate renewed = generate_certificate(domains, names, start + 276 * day).value();
  EXPECT_NE(renewed.key, first.key);
  EXPECT_TRUE(http::certifies(renewed.certificate, domains[0], start + 640 * day));
  EXPECT_TRUE(renewed.certificate.ends_with(authority));
  EXPECT_FALSE(generate_certificate(domains, names, start + 3300 * day).value().certificate.ends_with(authority));
}

// What users have stored. Every later version must open it.
TEST(ServedNames, OpensFormatOneAndRefusesANewerOne) {
  const auto read = [](std::string_view text) {
    return api::read_served_names({{"data", {{"names", to_base64(text)}}}});
  };
  EXPECT_EQ(read(R"({"format":1,"namespace":"a","endpoint":"b","memo":{"uid":"u"},
                     "sites":[{"domains":["d"],"certificate":"c","key":"k","origin":"o"}]})"),
            (api::ServedNames{{"a", "b"}, {{{"d"}, "c", "k", "o"}}, "u"}));
  EXPECT_THAT(error_of(read(R"({"format":2})")), HasSubstr("not in format 1"));
}

TEST(ServedNames, Format1OpensAndANewerOneIsRefused) {
  Json stored = from_yaml(
      "{format: 1, namespace: a, endpoint: b, memo: {records: []}, "
      "sites: [{domains: [b.test], certificate: C, key: K, origin: O}]}");
  const auto read = [&] { return api::read_served_names({{"data", {{"names", to_base64(to_text(stored))}}}}); };
  Json written;
  api::write_served_names(read().value(), written);
  EXPECT_EQ(parse_json(from_base64(text_at(written, "data.names")).value()).value(), stored);
  stored["format"] = 2;
  EXPECT_THAT(error_of(read()), HasSubstr("not in format 1"));
}

}  // namespace
}  // namespace davit::controllers::exposure
