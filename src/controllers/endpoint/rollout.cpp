#include "controllers/endpoint/rollout.hpp"

#include "api/pod.hpp"
#include "controllers/endpoint/pod_template.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr std::string_view memo_annotation = "davit.dev/rollout";
// A scheduler takes a moment to notice room that a leaving pod has freed.
constexpr Duration patience_for_room = 3s;
// If a new replica does not fit where an old one was, it never will.
constexpr Duration starvation_limit = 20s;

// The pods, as they stand to one revision.
struct Census {
  std::int64_t serving = 0;
  std::int64_t scheduled = 0;
  std::int64_t older = 0;
  std::int64_t leaving = 0;
  std::string no_room;
  std::string failure;
};

Census take_census(const Observed& observed, const std::string& revision) {
  Census census;
  for (const kube::Object& pod : observed.pods) {
    if (api::has_ended(*pod)) continue;
    if (is_deleting(*pod)) {
      ++census.leaving;
    } else if (label_of(*pod, revision_label) != revision) {
      ++census.older;
    } else if (const auto obstacle = api::obstacle_of(*pod);
               obstacle && obstacle->kind == api::Obstacle::Kind::unscheduled) {
      if (obstacle->message.contains("Insufficient") || obstacle->message.contains("cannot allocate all claims")) {
        census.no_room = obstacle->message;
      }
    } else {
      ++census.scheduled;
      census.serving += obstacle ? 0 : 1;
      if (obstacle && obstacle->kind == api::Obstacle::Kind::failing) census.failure = obstacle->message;
    }
  }
  return census;
}

}  // namespace

std::string Memo::wanted_revision() const { return label_of(wanted, revision_label); }

std::string Memo::active_revision() const { return label_of(active(), revision_label); }

Memo Memo::read(const Json& deployment) {
  const Json stored = parse_json(annotation_of(deployment, memo_annotation)).value_or(Json());
  return {.wanted = at(stored, "wanted"),
          .fallback = at(stored, "fallback"),
          .in_place = flag_at(stored, "inPlace"),
          .rejection = text_at(stored, "rejection"),
          .starved_since = text_at(stored, "starvedSince"),
          .replicas = integer_at(stored, "replicas"),
          .origin = text_at(stored, "origin"),
          .looked_up = at(stored, "lookedUp")};
}

void Memo::write(Json& deployment) const {
  Json stored{{"wanted", wanted}, {"inPlace", in_place}, {"replicas", replicas}};
  set_unless_empty(stored, "fallback", fallback);
  set_unless_empty(stored, "rejection", rejection);
  set_unless_empty(stored, "starvedSince", starved_since);
  set_unless_empty(stored, "origin", origin);
  if (!looked_up.is_null()) stored["lookedUp"] = looked_up;
  deployment["metadata"]["annotations"][memo_annotation] = to_text(stored);
}

bool Observed::is_settled() const {
  return deployment &&
         integer_at(*deployment, "status.observedGeneration") >= integer_at(*deployment, "metadata.generation");
}

bool Observed::is_past_deadline() const {
  return is_settled() && text_at(condition_of(*deployment, "Progressing"), "reason") == "ProgressDeadlineExceeded";
}

Memo advance_rollout(Memo memo, const Inputs& inputs, const Observed& observed, WallTime now) {
  memo.replicas = inputs.endpoint.replicas;
  const Census census = take_census(observed, memo.wanted_revision());
  if (!is_made_from(memo.wanted, inputs)) {
    // Undoing an edit must bring back the very pods that ran before it, even if Davit was upgraded in between.
    Json next = is_made_from(memo.fallback, inputs) ? memo.fallback : render_pod_template(inputs);
    if (census.serving > 0 && memo.rejection.empty()) memo.fallback = std::move(memo.wanted);
    memo.wanted = std::move(next);
    memo.in_place = false;
    memo.rejection = memo.starved_since = "";
    return memo;
  }
  if (!memo.rejection.empty()) return memo;
  // A template that has never worked is not worth keeping, and an administrator may have mended Davit's part of it.
  if (census.serving == 0 && !census.failure.empty()) memo.wanted = render_pod_template(inputs);
  if (census.older == 0 && census.serving > 0) {
    memo.in_place = false;
    memo.fallback = nullptr;
  }
  const bool may_roll_back = memo.in_place && !memo.fallback.is_null() && census.serving == 0;
  const bool has_made_way = may_roll_back && census.scheduled == 0 && census.older < observed.desired_replicas();
  const bool starved =
      !census.no_room.empty() && census.leaving == 0 && (memo.in_place ? has_made_way : census.older > 0);
  if (starved == memo.starved_since.empty()) memo.starved_since = starved ? format_time(now) : "";
  const Duration starved_for = now - parse_time(memo.starved_since).value_or(now);

  if (!memo.in_place && starved_for >= patience_for_room) {
    memo.in_place = true;
    memo.starved_since.clear();
  } else if (may_roll_back) {
    if (starved_for >= starvation_limit) memo.rejection = census.no_room;
    if (observed.is_past_deadline()) memo.rejection = "no replica was ready within maxDeployTimeInSeconds";
    if (!census.failure.empty()) memo.rejection = census.failure;
  }
  return memo;
}

}  // namespace davit::controllers::endpoint
