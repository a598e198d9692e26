#include "gateway/auth/sign_in/issuer.hpp"

#include "base/log.hpp"

namespace davit::gateway {
namespace {

constexpr std::string_view discovery_path = "/.well-known/openid-configuration";
// A key that the issuer has withdrawn is believed for at most this long.
constexpr Duration refresh_interval = 5min;
constexpr Duration least_fetch_interval = 1s;
constexpr Duration fetch_timeout = 5s;
constexpr size_t max_document_bytes = size_t{1} << 20;

}  // namespace

Issuer::Issuer(IssuerRules rules, const kube::Client* cluster)
    : rules_(std::move(rules)), cluster_(cluster), transport_({.authority = rules_.authority}) {
  state_.set({});
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Issuer::run(const std::stop_token& stop) {
  Backoff backoff(least_fetch_interval, 30s);
  TimePoint due;
  for (std::uint64_t requests = 0; wanted_.wait(requests, due);) {
    const std::shared_ptr<const State> before = state();
    State next{before->keys, Clock::now()};
    Result<Keys> keys = fetch(stop);
    next.is_down = !keys;
    if (keys) next.keys = std::make_shared<const Keys>(std::move(*keys));
    if (keys) backoff.reset();
    if (!keys && !before->is_down && !stop.stop_requested()) {
      log::warning("cannot get the keys of the issuer {}: {}", rules_.name, keys.error().text());
    }
    due = Clock::now() + (keys ? refresh_interval : backoff.next());
    state_.set(std::move(next));
    sleep_for(least_fetch_interval, stop);
  }
}

Result<Issuer::Keys> Issuer::fetch(const std::stop_token& stop) const {
  if (rules_.url.empty()) {
    // The address that the document gives for the keys may be one that only clients outside the cluster can reach.
    const Json document = TRY(parse_json(TRY(cluster_->read(std::string(discovery_path)))));
    KeySet set = TRY(KeySet::read(TRY(parse_json(TRY(cluster_->read("/openid/v1/jwks"))))));
    return Keys{text_at(document, "issuer"), std::move(set)};
  }
  const std::string_view root = std::string_view(rules_.url).substr(0, rules_.url.find_last_not_of('/') + 1);
  const Json document = TRY(get(concatenate({root, discovery_path}), stop));
  if (text_at(document, "issuer") != rules_.url) {
    return fail(Code::invalid, "it calls itself \"{}\"", shorten(text_at(document, "issuer"), 200))
        .next_step("write exactly that as its url");
  }
  TRY(check_issuer_url(text_at(document, "jwks_uri")));
  KeySet set = TRY(KeySet::read(TRY(get(text_at(document, "jwks_uri"), stop))));
  return Keys{rules_.url, std::move(set)};
}

Result<Json> Issuer::get(const std::string& url, const std::stop_token& stop) const {
  std::string body;
  const auto keep = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
    if (body.append(piece).size() <= max_document_bytes) return {};
    return fail(Code::too_large, "{} is too large", url);
  };
  const http::Response answer =
      TRY(transport_.send({.url = url, .timeout = fetch_timeout, .stop = stop, .sink = keep}));
  if (!answer.ok()) return fail(Code::unavailable, "{} answered {}", url, answer.status);
  return parse_json(body);
}

}  // namespace davit::gateway
