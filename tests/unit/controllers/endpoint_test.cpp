#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/stalled_pod_replacer.hpp"
#include "controllers/endpoint/state.hpp"
#include "support.hpp"

namespace davit::controllers::endpoint {
namespace {

const Options default_options;
const WallTime start = WallClock::from_time_t(2'000'000'000);

template <class View>
std::shared_ptr<const View> view_of(const Json& object) {
  return std::make_shared<const View>(View::read(object));
}

Inputs inputs_for(std::string_view image, std::string_view more = "{}") {
  Json object = from_yaml(R"(
metadata: {name: chat, namespace: default}
spec:
  modelName: chat
  modelSourceConfig: {modelSourceType: huggingface, huggingFaceModel: {modelId: acme/tiny}}
  worker: {modelInvocationPort: {containerPort: 8000}, modelVolumeMount: {name: weights}})");
  object["spec"]["worker"]["image"] = image;
  object["spec"].merge_patch(from_yaml(more));
  return read_inputs(object, default_options).value();
}

api::PodPtr pod_of(const Inputs& inputs, std::string_view condition) {
  Json pod{{"status", {{"conditions", Json::array({from_yaml(condition)})}}}};
  pod["metadata"]["labels"][revision_label] = revision_of(inputs);
  return view_of<api::Pod>(pod);
}

api::PodPtr serving(const Inputs& inputs) { return pod_of(inputs, "{type: Ready, status: 'True'}"); }
api::PodPtr without_room(const Inputs& inputs) {
  return pod_of(inputs, "{type: PodScheduled, status: 'False', message: Insufficient gpu}");
}

Observed one_replica(api::Pods pods) {
  return {view_of<api::Deployment>(from_yaml("spec: {replicas: 1}")), std::move(pods)};
}

// Stored revisions are compared with new ones after every upgrade, so a change to this value restarts every model.
TEST(Revision, NeverChangesForTheSameManifest) { EXPECT_EQ(revision_of(inputs_for("a")), "a36943a52b"); }

TEST(Revision, IgnoresWhatOnlyTheGatewayOrTheDeploymentUses) {
  const std::string plain = revision_of(inputs_for("a"));
  EXPECT_EQ(revision_of(inputs_for("a", "{replicas: 9, modelName: b, worker: {requestLimits: {maxQueueSize: 1}}}")),
            plain);
  EXPECT_NE(revision_of(inputs_for("a", "{modelVersion: b}")), plain);
}

TEST(Rollout, AChangeOfStrategyReplacesPodsOnlyForTheEventsFlag) {
  const std::string kvaware = "{intelligentRoutingSpec: {enabled: true, routingStrategy: kvaware}}";
  const auto after_edit = [](const RolloutState& rollout, const Inputs& inputs) {
    return advance_rollout(rollout, inputs, {}, start);
  };
  const RolloutState plain = after_edit({}, inputs_for("vllm/vllm-openai"));
  RolloutState publishing = after_edit(plain, inputs_for("vllm/vllm-openai", kvaware));
  EXPECT_NE(publishing.wanted_revision(), plain.wanted_revision());
  EXPECT_THAT(to_text(publishing.wanted), HasSubstr("tcp://*:5557"));
  EXPECT_EQ(after_edit(publishing, inputs_for("vllm/vllm-openai")).wanted, plain.wanted);
  EXPECT_TRUE(is_made_from(after_edit({}, inputs_for("a")).wanted, inputs_for("a", kvaware)));

  // Stored templates may have the flag under the bare revision.
  publishing.wanted["metadata"]["labels"][revision_label] = plain.wanted_revision();
  EXPECT_TRUE(is_made_from(publishing.wanted, inputs_for("vllm/vllm-openai", kvaware)));
}

TEST(Rollout, OnOneMachineAStoredTemplateLearnsWhichWeightsItsEngineLoads) {
  const Options machine{.has_nodes = false};
  for (const Options* home : {&default_options, &machine}) {
    const Inputs inputs =
        read_inputs(inputs_for("a", "{worker: {args: [--load-format, mistral]}}").object, *home).value();
    Json stored = render_pod_template(inputs);
    EXPECT_TRUE(is_made_from(stored, inputs));
    Json& arguments = stored["spec"]["initContainers"][0]["args"];
    ASSERT_EQ(arguments.back(), "--format=mistral");
    arguments.erase(arguments.size() - 1);
    EXPECT_EQ(is_made_from(stored, inputs), home->has_nodes);
  }
}

TEST(Rollout, GoesInPlaceAfterAMomentAndBackIfTheNewPodNeverFits) {
  const Inputs old = inputs_for("a");
  const Inputs edited = inputs_for("b");
  RolloutState rollout =
      advance_rollout(advance_rollout({}, old, {}, start), edited, one_replica({serving(old)}), start);
  const auto advance = [&](const api::Pods& pods, Duration later) {
    rollout = advance_rollout(rollout, edited, one_replica(pods), start + later);
  };

  advance({serving(old), without_room(edited)}, 0s);
  EXPECT_FALSE(rollout.in_place);
  advance({serving(old), without_room(edited)}, 5s);
  EXPECT_TRUE(rollout.in_place);
  advance({without_room(edited)}, 10s);
  EXPECT_EQ(rollout.active_revision(), revision_of(edited));
  advance({without_room(edited)}, 40s);
  EXPECT_EQ(rollout.active_revision(), revision_of(old));
  EXPECT_EQ(rollout.rejection, "Insufficient gpu");
}

TEST(Deletion, PassesThroughItsStates) {
  const Json deleted{{"metadata", {{"deletionTimestamp", format_time(start)}}}};
  const Observed deleting{view_of<api::Deployment>(deleted), {view_of<api::Pod>(deleted)}};
  EXPECT_EQ(deletion_state({}, one_replica({}), start).name, "DeletionPending");
  EXPECT_EQ(deletion_state({}, deleting, start).name, "DeletionInProgress");
  EXPECT_EQ(deletion_state({}, deleting, start + 2min).name, "DeletionFailed");
  EXPECT_EQ(deletion_state({}, {}, start).name, "DeletionComplete");
}

TEST(StallTimer, RunsOnlyWhileThereIsWorkAndNoProgress) {
  StallTimer timer;
  TimePoint now;
  const auto a_minute_later = [&](const engines::EngineMetrics& reading) {
    return timer.observe(reading, now += 1min) / 1min;
  };
  EXPECT_THAT((std::array{a_minute_later({.running = 0, .progress = 5}), a_minute_later({.running = 0, .progress = 5}),
                          a_minute_later({.running = 1, .progress = 5}), a_minute_later({.running = 1, .progress = 5}),
                          a_minute_later({.running = 1, .progress = 5}), a_minute_later({.running = 1, .progress = 6}),
                          a_minute_later({.running = 1}), a_minute_later({.running = 1})}),
              ElementsAre(0, 0, 0, 1, 2, 0, 0, 0));
}

}  // namespace
}  // namespace davit::controllers::endpoint
