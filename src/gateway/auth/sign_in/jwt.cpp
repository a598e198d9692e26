#include "gateway/auth/sign_in/jwt.hpp"

#include <cjose/cjose.h>

#include "base/pattern.hpp"

namespace davit::gateway {
namespace {

constexpr Duration clock_leeway = 5s;
constexpr size_t max_keys = 32;

Result<Json> decode_part(std::string_view part) {
  std::uint8_t* bytes = nullptr;
  size_t size = 0;
  if (part.empty() || !cjose_base64url_decode(part.data(), part.size(), &bytes, &size, nullptr)) {
    return fail(Code::denied, "it is not a JWT");
  }
  const std::unique_ptr<std::uint8_t, cjose_dealloc_fn_t> owner(bytes, cjose_get_dealloc());
  const Result<Json> object = parse_json({reinterpret_cast<const char*>(bytes), size});
  if (!object || !object->is_object()) return fail(Code::denied, "it is not a JWT");
  return object;
}

std::optional<WallTime> time_claim(const Json& claims, std::string_view name) {
  const Json& seconds = member(claims, name);
  if (!seconds.is_number()) return std::nullopt;
  return WallTime(from_seconds(std::clamp(seconds.get<double>(), 0.0, 7e9)));
}

}  // namespace

Result<Jwt> Jwt::parse(std::string_view text) {
  const auto [header, rest] = cut(text, '.');
  Jwt token{text};
  token.header = TRY(decode_part(header));
  token.claims = TRY(decode_part(cut(rest, '.').first));
  return token;
}

Result<WallTime> Jwt::check_claims(std::string_view audience, WallTime now) const {
  if (text_at(claims, "aud") != audience && std::ranges::count(strings_at(claims, "aud"), audience) == 0) {
    return fail(Code::denied, "its audience is not \"{}\"", audience);
  }
  const std::optional<WallTime> expiry = time_claim(claims, "exp");
  if (!expiry) return fail(Code::denied, "it has no expiry");
  if (*expiry + clock_leeway <= now) return fail(Code::expired, "it expired at {}", format_time(*expiry));
  if (const auto start = time_claim(claims, "nbf"); start > now + clock_leeway) {
    return fail(Code::denied, "it is not valid before {}", format_time(*start));
  }
  return *expiry + clock_leeway;
}

Result<KeySet> KeySet::read(const Json& published) {
  KeySet set;
  for (const Json& key : list_at(published, "keys")) {
    const std::string& type = text_at(key, "kty");
    if ((type != "RSA" && type != "EC") || text_at_or(key, "use", "sig") != "sig") continue;
    const std::string text = to_text(key);
    if (cjose_jwk_t* imported = cjose_jwk_import(text.data(), text.size(), nullptr)) {
      set.keys_.push_back({text_at(key, "kid"), {imported, cjose_jwk_release}});
    }
    if (set.keys_.size() == max_keys) break;
  }
  if (set.keys_.empty()) return fail(Code::invalid, "it publishes no RSA or EC key for signing");
  return set;
}

Result<> KeySet::verify(const Jwt& token) const {
  // With "none" or a shared secret, anyone could sign.
  if (!matches_pattern(text_at(token.header, "alg"), "^[RPE]S(256|384|512)$") || token.header.contains("crit")) {
    return fail(Code::denied, "it is not signed with plain RSA or ECDSA");
  }
  const std::unique_ptr<cjose_jws_t, void (*)(cjose_jws_t*)> signed_token(
      cjose_jws_import(token.text.data(), token.text.size(), nullptr), cjose_jws_release);
  const std::string& id = text_at(token.header, "kid");
  for (const Key& key : keys_) {
    if (signed_token && (id.empty() || id == key.id) && cjose_jws_verify(signed_token.get(), key.jwk.get(), nullptr)) {
      return {};
    }
  }
  return fail(Code::not_found, "it is not signed by any key that its issuer publishes");
}

}  // namespace davit::gateway
