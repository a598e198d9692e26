#include "gateway/auth/sign_in/rules.hpp"

#include <fnmatch.h>

#include "api/schema.hpp"
#include "base/digest.hpp"
#include "base/pattern.hpp"
#include "base/yaml.hpp"
#include "http/address.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_subject_bytes = 160;

constexpr std::string_view schema_text = R"(
type: object
required: [issuers]
properties:
  issuers:
    type: array
    items:
      type: object
      required: [name, audience, rules]
      properties:
        name: {type: string, pattern: '^\w[-\w.]{0,31}$'}
        url: {type: string}
        serviceAccounts: {type: boolean}
        audience: {type: string, minLength: 1}
        certificateAuthority: {type: string}
        rules:
          type: array
          items:
            type: object
            required: [team]
            properties:
              claims: {type: object, additionalProperties: {type: string}}
              team: &name {type: string, minLength: 1}
              namespaces: &names {type: array, minItems: 1, items: *name}
              models: *names
              maxConcurrency: &count {type: integer, minimum: 0, maximum: 2147483647}
              requestsPerMinute: *count
              tokensPerMinute: *count
              budgets: {type: array, items: *name}
              priority: {type: integer, minimum: -1000, maximum: 1000}
)";

// A slash leads into an object, unless there is a claim with the whole name, as one that is a URL has.
const Json& find_claim(const Json& claims, std::string_view name) {
  if (const Json& whole = member(claims, name); !whole.is_null() || !name.contains('/')) return whole;
  const auto [first, rest] = cut(name, '/');
  return find_claim(member(claims, first), rest);
}

Strings values_of(const Json& claim) {
  Strings values;
  for (const Json& item : claim.is_array() ? claim : Json::array({claim})) {
    if (!item.is_null() && item.is_primitive() && !plain_text(item).empty()) values.push_back(plain_text(item));
  }
  return values;
}

// One text for each value of the claim that it names, if it names one. The rule's pattern for that claim picks among
// them.
Strings expand(const std::string& text, const SignInRule& rule, const Json& claims) {
  const size_t open = text.find('{');
  const size_t close = text.find('}', open);
  if (close == std::string::npos) return {text};
  const std::string name = text.substr(open + 1, close - open - 1);
  const auto pattern = rule.claims.find(name);
  Strings expanded;
  for (const std::string& value : values_of(find_claim(claims, name))) {
    if (value.contains('\0')) continue;
    if (pattern != rule.claims.end() && ::fnmatch(pattern->second.c_str(), value.c_str(), 0) != 0) continue;
    expanded.push_back(text.substr(0, open) + value + text.substr(close + 1));
  }
  return expanded;
}

// Empty if the rule does not match.
std::optional<ApiKey> apply_rule(const SignInRule& rule, const Json& claims) {
  for (const auto& [name, pattern] : rule.claims) {
    if (expand('{' + name + '}', rule, claims).empty()) return std::nullopt;
  }
  ApiKey key = rule.key;
  for (Strings* grants : {&key.namespaces, &key.models}) {
    if (grants->empty()) continue;
    for (const std::string& text : std::exchange(*grants, {})) {
      std::ranges::move(expand(text, rule, claims), std::back_inserter(*grants));
    }
    // An empty list would grant all.
    if (grants->empty()) return std::nullopt;
  }
  for (const std::string& team : expand(rule.key.team, rule, claims)) {
    key.team = team;
    if (check_team_name(team)) return key;
  }
  return std::nullopt;
}

void read_rule(const Json& given, const std::string& path, IssuerRules& issuer, api::Problems& problems) {
  const Result<Limits> limits = Limits::read(given);
  if (!limits) problems.push_back({path + ".budgets", limits.error().text()});
  const std::string& team = text_at(given, "team");
  if (const Result<> named = check_team_name(replace_pattern(team, R"(^([^{]*)\{[^{}]+\})", R"(\1x)")); !named) {
    problems.push_back({path + ".team", named.error().text() + ", and may hold one {CLAIM}"});
  }
  issuer.rules.push_back({string_map_at(given, "claims"),
                          {.team = team,
                           .namespaces = strings_at(given, "namespaces"),
                           .models = strings_at(given, "models"),
                           .limits = limits.value_or(Limits()),
                           .priority = static_cast<int>(integer_at(given, "priority"))}});
}

IssuerRules read_issuer(const Json& given, const std::string& path, api::Problems& problems) {
  IssuerRules issuer{text_at(given, "name"), text_at(given, "url"), text_at(given, "audience"),
                     text_at(given, "certificateAuthority")};
  if (issuer.url.empty() != flag_at(given, "serviceAccounts")) {
    problems.push_back({path, "give either a url or serviceAccounts: true"});
  } else if (const Result<> safe = issuer.url.empty() ? Result<>() : check_issuer_url(issuer.url); !safe) {
    problems.push_back({path + ".url", safe.error().text()});
  }
  for (const Json& rule : list_at(given, "rules")) {
    read_rule(rule, fmt::format("{}.rules[{}]", path, issuer.rules.size()), issuer, problems);
  }
  return issuer;
}

}  // namespace

Result<> check_issuer_url(const std::string& url) {
  const http::Url parsed = TRY(http::parse_url(url));
  if (url.starts_with("https://") || http::is_loopback(parsed.address.host)) return {};
  return fail(Code::invalid, "keys from {} could be replaced on the way", shorten(url, 200)).next_step("use https");
}

Result<ApiKey> IssuerRules::key_for(const Json& claims) const {
  const std::string& subject = text_at(claims, "sub");
  if (subject.empty()) return fail(Code::denied, "it has no subject");
  for (const SignInRule& rule : rules) {
    std::optional<ApiKey> key = apply_rule(rule, claims);
    if (!key) continue;
    key->id = fmt::format("{}:{}", name, subject.size() <= max_subject_bytes ? subject : sha256_hex(subject));
    return std::move(*key);
  }
  return fail(Code::denied, "no rule of the issuer {} matches its claims", name);
}

Result<std::vector<IssuerRules>> load_sign_in_rules(const fs::path& path) {
  const std::vector<yaml::Document> documents = TRY(yaml::parse(TRY(read_file(path)), path.native()));
  if (documents.size() != 1) return fail(Code::invalid, "{} must hold one document, with issuers", path.native());
  const yaml::Document& document = documents.front();
  api::Problems problems;
  api::check(TRY(yaml::parse(schema_text, "schema")).front().value, document.value, "", problems);
  std::vector<IssuerRules> issuers;
  for (const Json& given : list_at(document.value, "issuers")) {
    const std::string place = fmt::format("issuers[{}]", issuers.size());
    IssuerRules issuer = read_issuer(given, place, problems);
    for (const IssuerRules& other : issuers) {
      if (other.name == issuer.name || other.url == issuer.url) {
        problems.push_back({place, "an earlier issuer has the same name or url"});
      }
    }
    issuers.push_back(std::move(issuer));
  }
  if (problems.empty()) return issuers;
  const yaml::Position where = document.position_of(problems.front().path);
  return fail(Code::invalid, "{}:{}:{}: {}", path.native(), where.line, where.column, problems.front().text());
}

}  // namespace davit::gateway
