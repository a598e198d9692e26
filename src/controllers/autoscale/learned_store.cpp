#include "controllers/autoscale/learned_store.hpp"

#include <cmath>

#include "base/digest.hpp"
#include "base/log.hpp"

namespace davit::controllers::autoscale {
namespace {

constexpr Duration least_interval = 30s;
constexpr Duration load_retry_interval = 1s;

double within(const Json& value, double least, double most, double fallback) {
  return value.is_number() && value >= least && value <= most ? value.get<double>() : fallback;
}

bool differs(double a, double b, double share) { return std::abs(a - b) > share * std::max(a, b); }

bool differs(const std::map<std::string, double>& now, const std::map<std::string, double>& before, double absent) {
  return std::ranges::any_of(now, [&](const auto& entry) {
    return differs(entry.second, before.contains(entry.first) ? before.at(entry.first) : absent, 0.15);
  });
}

}  // namespace

scaling::LearnedParameters parse_learned(std::string_view text) {
  const Json stored = parse_json(text).value_or(Json());
  scaling::LearnedParameters learned;
  learned.utilisation = within(at(stored, "utilisation"), 0.1, 1, learned.utilisation);
  learned.start_seconds = within(at(stored, "startSeconds"), 0, 1e5, learned.start_seconds);
  learned.seconds_per_request = within(at(stored, "secondsPerRequest"), 1e-9, 1e4, learned.seconds_per_request);
  for (const auto& [name, speed] : members_at(stored, "speeds")) learned.speeds[name] = within(speed, 0.01, 100, 1);
  for (const auto& [name, max_running] : members_at(stored, "seats")) {
    learned.max_running[name] = within(max_running, 0, 1e6, 0);
  }
  return learned;
}

std::string format_learned(const scaling::LearnedParameters& learned) {
  return to_text({{"utilisation", learned.utilisation},
                  {"startSeconds", learned.start_seconds},
                  {"secondsPerRequest", learned.seconds_per_request},
                  {"speeds", learned.speeds},
                  {"seats", learned.max_running}},
                 2);
}

LearnedStore::LearnedStore(ApiCalls& calls, const PoolKey& pool)
    : calls_(calls),
      model_(pool.model.name),
      key_{pool.model.ns,
           fmt::format("davit-scaling-{}{}", sha256_hex(model_).substr(0, 12), pool.is_prefill ? "-prefill" : "")} {}

std::optional<scaling::LearnedParameters> LearnedStore::load(TimePoint now) {
  const std::optional<Result<Json>> stored = take_result(read_);
  if (stored && (*stored || !stored->error().retryable())) {
    return saved_ = parse_learned(text_at(stored->value_or(Json()), "data.learned"));
  }
  if (!read_.valid() && now >= next_read_) {
    next_read_ = now + load_retry_interval;
    read_ =
        calls_.start_urgent(key_.ns, {.subject = ObjectKey{key_.ns, model_}.text()},
                            [key = key_](const kube::Client& client) { return client.get(kube::config_maps, key); });
  }
  return std::nullopt;
}

bool LearnedStore::holds(const scaling::LearnedParameters& learned) const {
  return !differs(learned.utilisation, saved_.utilisation, 0.05) &&
         !differs(learned.start_seconds + 5, saved_.start_seconds + 5, 0.2) &&
         !differs(learned.seconds_per_request, saved_.seconds_per_request, 0.5) &&
         !differs(learned.speeds, saved_.speeds, 1) && !differs(learned.max_running, saved_.max_running, 0);
}

void LearnedStore::save(const scaling::LearnedParameters& learned, const api::ObjectMeta& owner, TimePoint now) {
  if (const auto written = take_result(write_)) {
    if (!*written) log::warning("{}: cannot save what was learned: {}", key_.text(), written->error().text());
    saved_ = written->value_or(saved_);
  }
  if (write_.valid() || holds(learned) || now < next_write_) return;
  next_write_ = now + least_interval;
  Json object = kube::config_maps.stub(key_);
  object["metadata"]["ownerReferences"] = {
      {{"apiVersion", owner.api_version}, {"kind", owner.kind}, {"name", owner.key.name}, {"uid", owner.uid}}};
  object["data"] = {{"model", model_}, {"learned", format_learned(learned)}};
  write_ = calls_.start(key_.ns, [object, learned](const kube::Client& client) -> Result<scaling::LearnedParameters> {
    TRY(client.apply(kube::config_maps, object, "davit"));
    return learned;
  });
}

}  // namespace davit::controllers::autoscale
