#include "gateway/auth/sign_in/sign_in.hpp"

#include "base/digest.hpp"

namespace davit::gateway {
namespace {

constexpr size_t max_verified_tokens = 10'000;

std::unexpected<LocalReply> refuse_token(const Error& error) {
  return refuse(401, error.code == Code::expired ? "expired_token" : "invalid_token", "the token is refused: {}",
                error.message);
}

}  // namespace

Result<std::unique_ptr<SignIn>> SignIn::start(const std::vector<IssuerRules>& issuers, const kube::Client* cluster) {
  auto sign_in = std::make_unique<SignIn>();
  for (const IssuerRules& rules : issuers) {
    if (rules.url.empty() && cluster == nullptr) {
      return fail(Code::misuse, "the issuer {} has serviceAccounts, which only a cluster has", rules.name)
          .next_step("give the url of that cluster's issuer instead");
    }
    sign_in->issuers_.emplace_back(rules, cluster);
  }
  return sign_in;
}

HttpResult<std::shared_ptr<const Caller>> SignIn::find(std::string_view token,
                                                       const std::shared_ptr<const KeyRing>& ring, TimePoint arrived) {
  const std::string hash = sha256_hex(token);
  std::unique_lock lock(mutex_);
  if (const auto found = verified_.find(hash); found != verified_.end()) {
    const Verified& known = found->second;
    const bool is_current = known.ring.lock() == ring && known.keys.lock() == known.issuer->state()->keys;
    if (is_current && WallClock::now() < known.until) return known.caller;
  }
  lock.unlock();
  Verified verified = TRY(verify(token, ring, arrived));
  lock.lock();
  if (verified_.size() >= max_verified_tokens) verified_.clear();
  return (verified_[hash] = std::move(verified)).caller;
}

// The cluster's name for itself is not known until it has answered.
Issuer* SignIn::issuer_of(const Jwt& token) {
  const std::string& url = text_at(token.claims, "iss");
  Issuer* unnamed = nullptr;
  for (Issuer& issuer : issuers_) {
    const std::shared_ptr<const Issuer::Keys> keys = issuer.state()->keys;
    if (!url.empty() && url == (keys ? keys->url : issuer.rules().url)) return &issuer;
    if (!keys && issuer.rules().url.empty()) unnamed = &issuer;
  }
  return unnamed;
}

HttpResult<SignIn::Verified> SignIn::verify(std::string_view text, const std::shared_ptr<const KeyRing>& ring,
                                            TimePoint arrived) {
  const Result<Jwt> token = Jwt::parse(text);
  if (!token) return refuse_token(token.error());
  Issuer* issuer = issuer_of(*token);
  if (issuer == nullptr) return refuse(401, "invalid_token", "the token is refused: its issuer is not trusted here");
  const IssuerRules& rules = issuer->rules();
  const Result<WallTime> until = token->check_claims(rules.audience, WallClock::now());
  if (!until) return refuse_token(until.error());

  const std::shared_ptr<const Issuer::State> state = issuer->state();
  const bool has_keys = state->keys && state->keys->url == text_at(token->claims, "iss");
  const Result<> is_signed =
      has_keys ? state->keys->set.verify(*token) : fail(Code::not_found, "its issuer is unknown");
  if (failed_with(is_signed, Code::not_found) && state->fetched_at < arrived) {
    issuer->request_fetch();
    return refuse(503, fetching_keys_code, "the issuer {} has yet to send its keys", rules.name);
  }
  if (failed_with(is_signed, Code::not_found) && state->is_down) {
    return refuse(503, "issuer_unavailable", "the issuer {} cannot be asked for the token's key", rules.name);
  }
  if (!is_signed) return refuse_token(is_signed.error());

  const Result<ApiKey> key = rules.key_for(token->claims);
  if (!key) return refuse(403, "token_not_granted", "the token is valid, but {}", key.error().message);
  return Verified{ring->make_caller(*key, true), *until, issuer, state->keys, ring};
}

void SignIn::write(metrics::TextEncoder& page) const {
  page.gauge("davit_issuer_up", "Whether the last attempt to get an issuer's keys succeeded.");
  for (const Issuer& issuer : issuers_) {
    const std::shared_ptr<const Issuer::State> state = issuer.state();
    page.sample({{"issuer", issuer.rules().name}}, state->keys && !state->is_down ? 1 : 0);
  }
}

}  // namespace davit::gateway
