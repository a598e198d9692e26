#include "controllers/endpoint/rollout.hpp"

#include "base/pattern.hpp"
#include "base/quantity.hpp"
#include "controllers/endpoint/compile_cache.hpp"
#include "controllers/endpoint/pairing.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/weights_plan.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr std::string_view rollout_annotation = "davit.dev/rollout";
// If a new replica does not fit where an old one was, it never will.
constexpr Duration starvation_limit = 20s;
constexpr Duration quota_retry_interval = 2s;

bool requests_disk(const Json& pod_template) {
  const Json::array_t& containers = list_at(pod_template, "spec.containers");
  return !containers.empty() && to_text(at(containers.front(), "resources")).contains(disk_resource);
}

bool may_roll_back(const RolloutState& rollout, const PodCounts& pods) {
  return rollout.in_place && !rollout.fallback.is_null() && pods.serving == 0;
}

// A template that does not work is not worth keeping, and what Davit puts in it may have changed: its own image, the
// namespace's Pod Security level, or the disk that it requests.
bool is_worth_rendering_again(const RolloutState& rollout, const Inputs& inputs, const Observed& observed) {
  if (!rollout.rejection.empty()) return false;
  const PodCounts pods = count_pods(observed, rollout.wanted_revision());
  if (pods.serving == 0 && !find_compile_cache_obstacle(rollout, observed).empty()) return true;
  if (may_roll_back(rollout, pods)) return false;
  if (pods.refusal.contains("PodSecurity") || is_host_path_refusal(pods.refusal)) return true;
  const bool is_refused = !pods.refusal.empty() && !is_quota_refusal(pods.refusal);
  const bool lacks_disk = pods.is_evicted && fills_ephemeral_storage(inputs) && !requests_disk(rollout.wanted);
  return pods.serving == 0 && (!pods.failure.empty() || is_refused || lacks_disk);
}

// A quota says "requested: A=1,B=2, used: ..., limited: A=1,B=1".
bool exceeds_whole_quota(const std::string& refusal) {
  const auto amounts_after = [&](std::string_view label) {
    const std::string listed = find_pattern(refusal, fmt::format(R"({}: (\S+))", label)).value_or("");
    api::ResourceList amounts;
    for (const std::string_view entry : split(listed, ',')) {
      amounts.emplace(cut(entry, '=').first, parse_quantity(cut(entry, '=').second).value_or(0));
    }
    return amounts;
  };
  const api::ResourceList limited = amounts_after("limited");
  return std::ranges::any_of(amounts_after("requested"),
                             [&](const auto& asked) { return asked.second > api::amount_of(limited, asked.first); });
}

// False where it is known that the new replica would not fit in an old one's place either.
bool can_make_way(const RolloutState& rollout, const std::string& no_room) {
  const bool frees_no_disk = !rollout.fallback.is_null() && !requests_disk(rollout.fallback);
  if (is_quota_refusal(no_room)) {
    return !exceeds_whole_quota(no_room) && !(frees_no_disk && no_room.contains(disk_resource));
  }
  const std::string rest = replace_pattern(no_room, "Insufficient ephemeral-storage", "");
  return !frees_no_disk || rest.contains("Insufficient") || rest.contains("claims");
}

// No node helps against a quota, and none is worth waiting for while the old replicas serve nothing.
NodeOutlook outlook_for(const PodCounts& pods, const Observed& observed, bool in_place) {
  const bool is_pointless = is_quota_refusal(pods.no_room) || (!in_place && pods.older_serving == 0);
  return is_pointless ? NodeOutlook{NodeOutlook::Kind::refused} : observed.outlook;
}

RolloutState begin_rollout(RolloutState rollout, const Inputs& inputs, bool keeps_present) {
  // Undoing an edit must bring back the very pods that ran before it, even if Davit was upgraded in between.
  Json next = is_made_from(rollout.fallback, inputs) ? rollout.fallback : render_pod_template(inputs);
  if (keeps_present && rollout.rejection.empty()) rollout.fallback = std::move(rollout.wanted);
  rollout.wanted = std::move(next);
  rollout.in_place = false;
  rollout.rejection = rollout.starved_since = "";
  return rollout;
}

void render_again_if_worthwhile(RolloutState& rollout, const Inputs& inputs, const Observed& observed,
                                const PodCounts& pods) {
  if (!is_worth_rendering_again(rollout, inputs, observed)) return;
  const Json earlier = std::exchange(rollout.wanted, render_pod_template(inputs));
  const bool has_changed = earlier != rollout.wanted;
  // The pods of the earlier template keep its revision and serve nothing, so they must not wait for spare room.
  if (has_changed && pods.serving + pods.older == 0 && rollout.fallback.is_null()) rollout.in_place = true;
}

// All that the next step of a rollout depends on.
struct Progress {
  const Inputs& inputs;
  const Observed& observed;
  const PodCounts& pods;
  const Pairing& pairing;
  const Partner* partner;
};

// Whether a new replica has no room, with no old one about to free any.
bool is_starved(const RolloutState& rollout, const PodCounts& pods, const Pairing& pairing) {
  if (pods.leaving > 0) return false;
  if (!rollout.in_place && !pairing.partner_lacks_room.empty()) return true;
  if (pods.no_room.empty()) return false;
  if (!rollout.in_place) return pods.older > 0 && can_make_way(rollout, pods.no_room);
  return may_roll_back(rollout, pods) && pods.scheduled == 0 && pods.older < pods.desired && !pairing.may_get_room;
}

// Why the wanted template must be given up; empty while it may yet work.
std::string find_rejection(const RolloutState& rollout, const Progress& progress, bool never_fits) {
  const auto& [inputs, observed, pods, pairing, partner] = progress;
  if (rollout.fallback.is_null()) return {};
  const bool follows_partner = partner != nullptr && partner->rollout.wanted_revision() == rollout.wanted_revision();
  if (follows_partner && !partner->rollout.rejection.empty()) return partner->rollout.rejection;
  if (!rollout.in_place) return {};
  if (pods.serving > 0) return pairing.partner_failure;
  if (!pods.failure.empty()) return pods.failure;
  if (observed.is_past_deadline()) return std::string(past_deadline_rejection);
  return never_fits ? pods.no_room : pairing.partner_failure;
}

void continue_rollout(RolloutState& rollout, const Progress& progress, WallTime now) {
  const auto& [inputs, observed, pods, pairing, partner] = progress;
  if (pods.older == 0 && pairing.is_proven && pairing.is_partner_done) {
    rollout.in_place = false;
    rollout.fallback = nullptr;
  }
  const NodeOutlook outlook = outlook_for(pods, observed, rollout.in_place);
  // The old replicas that are left need not make way for pods that will have a node of their own.
  if (outlook.kind == NodeOutlook::Kind::coming && pods.older_serving > 0) rollout.in_place = false;

  const bool starved = is_starved(rollout, pods, pairing);
  if (starved == rollout.starved_since.empty()) rollout.starved_since = starved ? format_time(now) : "";
  const Duration starved_for = now - parse_time(rollout.starved_since).value_or(now);
  if (starved && rollout.in_place && is_quota_refusal(pods.no_room)) {
    rollout.quota_retries = starved_for / quota_retry_interval;
  }

  // A partner that is in place has waited for a node already.
  const bool has_waited = !pairing.partner_lacks_room.empty() && partner->rollout.in_place;
  const bool no_node_comes = outlook.rules_out_node(starved_for, has_waited ? 0s : inputs.options.node_wait);
  const bool never_fits = starved_for >= starvation_limit && outlook.rules_out_node(starved_for, 0s);
  rollout.rejection = find_rejection(rollout, progress, never_fits);
  const bool may_make_way = pairing.may_make_way || !pairing.partner_lacks_room.empty();
  if (rollout.rejection.empty() && !rollout.in_place && starved && no_node_comes && may_make_way) {
    rollout.in_place = true;
    rollout.starved_since.clear();
  }
}

}  // namespace

SourceLookup SourceLookup::read(const Json& stored) {
  return {text_at(stored, "commit"), text_at(stored, "unpinned"), text_at(stored, "dnsName"),
          text_at(stored, "mountName")};
}

Json SourceLookup::json() const {
  Json stored;
  set_unless_empty(stored, "commit", commit);
  set_unless_empty(stored, "unpinned", commit_error);
  set_unless_empty(stored, "dnsName", dns_name);
  set_unless_empty(stored, "mountName", mount_name);
  return stored;
}

std::string RolloutState::wanted_revision() const { return label_of(wanted, revision_label); }

std::string RolloutState::active_revision() const { return label_of(active(), revision_label); }

RolloutState RolloutState::read(const api::Deployment& deployment) {
  const Json stored = parse_json(deployment.metadata.annotation(rollout_annotation)).value_or(Json());
  return {.wanted = at(stored, "wanted"),
          .fallback = at(stored, "fallback"),
          .in_place = flag_at(stored, "inPlace"),
          .rejection = text_at(stored, "rejection"),
          .starved_since = text_at(stored, "starvedSince"),
          .quota_retries = integer_at(stored, "quotaRetries"),
          .weights_bytes = static_cast<std::uint64_t>(integer_at(stored, "weightsBytes")),
          .size_error = text_at(stored, "sizeError"),
          .compile_cache_error = text_at(stored, "compileCacheError"),
          .replicas = integer_at(stored, "replicas"),
          .origin = text_at(stored, "origin"),
          .looked_up = SourceLookup::read(at(stored, "lookedUp"))};
}

void RolloutState::write(Json& deployment) const {
  Json stored{{"wanted", wanted}, {"inPlace", in_place}, {"replicas", replicas}};
  set_unless_empty(stored, "fallback", fallback);
  set_unless_empty(stored, "rejection", rejection);
  set_unless_empty(stored, "starvedSince", starved_since);
  if (quota_retries > 0) stored["quotaRetries"] = quota_retries;
  if (weights_bytes > 0) stored["weightsBytes"] = weights_bytes;
  set_unless_empty(stored, "sizeError", size_error);
  set_unless_empty(stored, "compileCacheError", compile_cache_error);
  set_unless_empty(stored, "origin", origin);
  set_unless_empty(stored, "lookedUp", looked_up.json());
  deployment["metadata"]["annotations"][rollout_annotation] = to_text(stored);
}

RolloutState Observed::rollout() const { return deployment ? RolloutState::read(*deployment) : RolloutState(); }

bool Observed::is_settled() const {
  return deployment && deployment->status.observed_generation >= deployment->metadata.generation;
}

bool Observed::is_past_deadline() const {
  return is_settled() && deployment->status.conditions.get("Progressing").reason == "ProgressDeadlineExceeded";
}

std::string Observed::refusal_for(const std::string& revision) const {
  if (!deployment || !deployment->status.conditions.is_true("ReplicaFailure")) return {};
  // The condition may be that of an earlier ReplicaSet, which stays until a pod of the present one is ready.
  const auto present = std::ranges::count_if(pods, [&](const api::PodPtr& pod) {
    return !pod->metadata.is_deleting() && !api::has_ended(*pod) && pod->metadata.label(revision_label) == revision;
  });
  return present < desired_replicas() ? deployment->status.conditions.get("ReplicaFailure").message : "";
}

bool is_host_path_refusal(std::string_view refusal) { return matches_pattern(refusal, "(?i)host.?path"); }

bool needs_template(const RolloutState& rollout, const Inputs& inputs, const Observed& observed) {
  return !is_made_from(rollout.wanted, inputs) || is_worth_rendering_again(rollout, inputs, observed);
}

RolloutState advance_rollout(RolloutState rollout, const Inputs& inputs, const Observed& observed, WallTime now,
                             const Partner* partner) {
  rollout.replicas = inputs.endpoint.replicas;
  const PodCounts pods = count_pods(observed, rollout.wanted_revision());
  const Pairing pairing = find_pairing(rollout, pods, partner);
  if (!is_made_from(rollout.wanted, inputs)) {
    // A revision that serves in only one role is still better to return to than none.
    const bool is_best = rollout.fallback.is_null() && (pods.serving > 0 || pairing.partner_serves);
    rollout = begin_rollout(std::move(rollout), inputs, pairing.is_proven || is_best);
  } else if (rollout.rejection.empty()) {
    render_again_if_worthwhile(rollout, inputs, observed, pods);
    continue_rollout(rollout, {inputs, observed, pods, pairing, partner}, now);
  }
  rollout.hold = find_pairing(rollout, count_pods(observed, rollout.wanted_revision()), partner).hold;
  return rollout;
}

}  // namespace davit::controllers::endpoint
