#include "controllers/autoscale/controller.hpp"

#include "api/endpoint.hpp"
#include "base/catching.hpp"
#include "base/log.hpp"
#include "controllers/autoscale/gauges.hpp"
#include "controllers/autoscale/gpu_ceilings.hpp"
#include "controllers/autoscale/roles.hpp"

namespace davit::controllers::autoscale {
namespace {

// Whether it has nothing to decide until a request comes.
bool is_asleep(const Workload& workload) {
  if (workload.variant || !workload.scaling.triggers.empty() || workload.replicas != 0) return false;
  if (workload.target->is_resizing()) return false;
  const PodSummary& pods = workload.target->pod_summary();
  return workload.target->desired() + pods.placed + pods.leaving + pods.blocked == 0 && workload.metrics_error.empty();
}

// The prefill Deployment of an endpoint "chat" has the name that an endpoint "chat-prefill" would give its own.
Result<ScaleTarget*> resolve_own(ScaleTargets& targets, const Workload& workload, TimePoint now) {
  ScaleTarget* target = TRY(targets.resolve(workload.reference, now));
  const std::string& endpoint = text_at(member(target->pod_template().pod_labels, api::endpoint_label));
  if (workload.variant || endpoint.empty() || endpoint == api::label_value_for(workload.owner->key.name)) return target;
  return fail(Code::not_found, "the Deployment of that name is another's");
}

std::map<ObjectKey, Stall> stalled_pods(const GatewayReports& reports) {
  std::map<ObjectKey, Stall> stalls;
  for (const scaling::Demand& pool : reports.pools) {
    for (const scaling::ReplicaDemand& replica : pool.replicas) {
      if (replica.stalled_seconds > 0) {
        stalls[{pool.ns, replica.name}] = {from_seconds(replica.stalled_seconds), replica.has_answered};
      }
    }
  }
  return stalls;
}

}  // namespace

Controller::Controller(const kube::Client& client, Options options, AutoscalerReports& autoscaler_reports,
                       EngineKeys& keys)
    : options_(std::move(options)),
      autoscaler_reports_(autoscaler_reports),
      calls_(client, [this] { wakeup_.notify(); }),
      lister_(client, options_),
      feed_(client, options_.own_ns, [this] { wakeup_.notify(); }),
      metric_client_(keys),
      by_endpoint_name_(std::bind_front(&WorkloadLister::by_endpoint_name, &lister_)),
      targets_(client, calls_),
      actuator_(calls_),
      gateway_scaler_(calls_, options_, targets_, by_endpoint_name_),
      reporter_(calls_, lister_, autoscaler_reports),
      thread_([this](const std::stop_token& stop) {
        lister_.wait_until_synced(stop);
        if (options_.swaps != nullptr) swap_ceilings_.emplace(*options_.swaps, [this] { wakeup_.notify(); });
        run();
      }) {}

Controller::~Controller() {
  wakeup_.close();
  thread_ = {};
  autoscaler_reports_.clear();
}

void Controller::run() {
  TimePoint tick = Clock::now();
  for (std::uint64_t rings = 0; wakeup_.wait(rings, tick);) {
    const TimePoint now = Clock::now();
    const bool is_tick = now >= tick;
    if (is_tick) tick = std::max(tick + 1s, now + 500ms);
    const Result<> ran = catching([&] { run_round({now, is_tick, feed_.read(is_tick), metric_client_}); });
    if (!ran) log::warning("cannot size the models this second: {}", ran.error().text());
    round_durations_.observe(Clock::now() - now);
  }
}

void Controller::run_round(const RoundInputs& round) {
  autoscaler_reports_.publish_stalls(stalled_pods(round.reports));
  autoscaler_reports_.publish_replicas(round.reports.pools);
  WorkloadLister::Snapshot snapshot = lister_.list(round.reports);
  std::vector<Workload>& workloads = snapshot.workloads;
  // Before any result is looked for, so that one which comes just too late starts another round.
  calls_.hurry(subjects_to_hurry(workloads, round.reports));
  resolve_targets(workloads, round.now);
  assign_roles(workloads, round.reports);
  size(workloads, round);
  if (swap_ceilings_) {
    swap_ceilings_->apply(workloads, round.now);
  } else {
    apply_gpu_ceilings(workloads, options_.grants, gpu_sharing_, round.now);
  }
  actuator_.apply(workloads, round.now);
  gateway_scaler_.scale(lister_.endpoints_scaling_gateways(), snapshot.foreign_scalers, round);

  std::set<ObjectKey> fallen_asleep;
  if (round.is_tick) fallen_asleep = lister_.put_idle_to_sleep(snapshot.awake.models, busy_models(workloads, round));
  reporter_.report(snapshot, actuator_.histories(), fallen_asleep,
                   write_gauges(workloads, actuator_.histories(), round_durations_));

  targets_.sweep();
  demand_sizers_.sweep();
  trigger_sizers_.sweep();
  gateway_scaler_.sweep();
  metric_client_.sweep();
}

void Controller::resolve_targets(std::vector<Workload>& workloads, TimePoint now) {
  for (Workload& workload : workloads) {
    if (workload.unresolved) continue;
    const Result<ScaleTarget*> target = resolve_own(targets_, workload, now);
    workload.target = target.value_or(nullptr);
    if (!target) workload.unresolved = target.error();
  }
}

void Controller::size(std::vector<Workload>& workloads, const RoundInputs& round) {
  std::map<PoolKey, std::vector<Workload*>> pools;
  std::set<ObjectKey> unsure;
  for (Workload& workload : workloads) {
    drop_unusable_triggers(workload, options_.grants, by_endpoint_name_);
    if (!workload.scaling.triggers.empty()) {
      TriggerSizer& sizer = trigger_sizers_.get(workload.id());
      if (workload.target != nullptr) sizer.size(workload, round, by_endpoint_name_);
      continue;
    }
    std::vector<Workload*>& variants = pools[workload.pool_key()];
    if (workload.target != nullptr) variants.push_back(&workload);
    // The others must not make up for a variant that is only unreadable for the moment.
    if (workload.unresolved && workload.unresolved->retryable()) unsure.insert(workload.model_key());
  }
  // Such a variant may be all that its model has for prefill, whose history must outlast the moment.
  for (const ObjectKey& model : unsure) sizer_of({model, true});
  for (const auto& [pool, variants] : pools) {
    DemandSizer& sizer = sizer_of(pool);
    if (sizer.load(round.now) && !variants.empty() && !unsure.contains(pool.model)) sizer.size(variants, round);
  }
}

std::set<ObjectKey> Controller::busy_models(const std::vector<Workload>& workloads, const RoundInputs& round) {
  std::set<ObjectKey> busy;
  for (const Workload& workload : workloads) {
    const bool may_sleep =
        round.reports.gateways > 0 && is_asleep(workload) && sizer_of(workload.pool_key()).is_saved();
    if (!may_sleep) busy.insert(workload.model_key());
  }
  return busy;
}

}  // namespace davit::controllers::autoscale
