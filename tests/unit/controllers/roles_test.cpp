#include "controllers/endpoint/roles.hpp"

#include "api/kv_transfer.hpp"
#include "controllers/endpoint/placement.hpp"
#include "controllers/endpoint/pod_template.hpp"
#include "controllers/endpoint/render.hpp"
#include "controllers/endpoint/transfer.hpp"
#include "engines/flags.hpp"
#include "support.hpp"

namespace davit::controllers::endpoint {
namespace {

using api::Role;
using testing::Not;

const Options guarded_cluster{.engine_peers = Json::array({{{"podSelector", Json::object()}}})};

Inputs split_inputs(std::string_view more = "{}", const Options& options = guarded_cluster) {
  Json object = from_yaml(R"(
metadata: {name: chat, namespace: default}
spec:
  modelName: chat
  modelSourceConfig: {modelSourceType: huggingface, huggingFaceModel: {modelId: acme/tiny}}
  worker: {image: vllm/vllm-openai, modelInvocationPort: {containerPort: 8000}, modelVolumeMount: {name: weights}}
  pdSpec: {prefillSpec: {}, decodingSpec: {}})");
  object["spec"].merge_patch(from_yaml(more));
  return read_inputs(object, options).value();
}

Json engine_of_role(const Inputs& inputs, Role role) {
  return render_pod_template(with_role(inputs, role))["spec"]["containers"][0];
}

std::string arguments_of_role(const Inputs& inputs, Role role) {
  return join(strings_at(engine_of_role(inputs, role), "args"), " ");
}

TEST(RoleArguments, ReplaceTheFlagsThatTheyRepeatAndNothingElse) {
  using engines::override_flags;
  EXPECT_THAT(override_flags({"m", "-tp", "8", "--max_num_seqs=4", "--seed", "-1", "--port", "1"},
                             {"--tensor-parallel-size=2", "--max-num-seqs", "9", "--seed", "3"}),
              ElementsAre("m", "--port", "1", "--tensor-parallel-size=2", "--max-num-seqs", "9", "--seed", "3"));
  EXPECT_THAT(override_flags({"--enforce-eager", "m"}, {"--no-enforce-eager"}), ElementsAre("m", "--no-enforce-eager"));
  EXPECT_THAT(override_flags({"--seed", "1", "m"}, {"--seed", "2"}), ElementsAre("--seed", "1", "m", "--seed", "2"));
}

TEST(Roles, ShareARevisionThatEitherChanges) {
  const std::string plain = revision_of(split_inputs());
  EXPECT_EQ(revision_of(with_role(split_inputs(), Role::prefill)), plain);
  EXPECT_EQ(revision_of(split_inputs("pdSpec: {routingThreshold: 1, prefillSpec: {replicas: 4}, topologySpec: {}}")),
            plain);
  EXPECT_NE(revision_of(split_inputs("pdSpec: {prefillSpec: {args: [--a]}}")), plain);

  const Inputs one_publishes = split_inputs(R"({intelligentRoutingSpec: {enabled: true, routingStrategy: kvaware},
                                                pdSpec: {prefillSpec: {args: [--kv-events-config, "{}"]}}})");
  for (const Role role : {Role::prefill, Role::decode}) {
    const Json rendered = render_pod_template(with_role(one_publishes, role));
    EXPECT_EQ(label_of(rendered, revision_label), revision_of(one_publishes));
    EXPECT_TRUE(is_made_from(rendered, with_role(one_publishes, role)));
  }
}

TEST(Roles, APdSpecThatLacksOneChangesNoPod) {
  EXPECT_EQ(render(split_inputs("pdSpec: {decodingSpec: null, enabled: true}")), render(split_inputs("pdSpec: null")));
}

// The shape of the manifest in HyperPod's guide: Amazon's image, only flags, and a cache in RAM.
TEST(Transfer, GoesThroughNixlBesideLmcache) {
  const Inputs inputs = split_inputs(R"({kvCacheSpec: {enableL1Cache: true},
    worker: {image: "example.com/deep-learning-containers/vllm:server", args: [--model, /opt/ml/model]}})");
  const Json prefill = engine_of_role(inputs, Role::prefill);
  EXPECT_EQ(parse_json(*engines::value_of_flag(strings_at(prefill, "args"), "--kv-transfer-config")).value(),
            from_yaml(R"(
kv_connector: MultiConnector
kv_role: kv_producer
kv_load_failure_policy: recompute
kv_connector_extra_config:
  connectors: [{kv_connector: NixlConnector, kv_role: kv_producer}, {kv_connector: LMCacheConnectorV1, kv_role: kv_both}])"));
  EXPECT_EQ(api::read_kv_transfer(prefill).protocol, api::TransferProtocol::vllm);
  EXPECT_THAT(to_text(find_item(list_at(prefill, "env"), "name", "VLLM_NIXL_SIDE_CHANNEL_HOST")),
              HasSubstr("status.podIP"));
  EXPECT_THAT(arguments_of_role(inputs, Role::decode), HasSubstr("kv_consumer"));
}

TEST(Transfer, KeepsTheUsersOwnSettings) {
  const Inputs inputs = split_inputs("worker: {args: [--kv-transfer-config.kv_connector=NixlConnector]}");
  EXPECT_TRUE(inputs.is_split());
  EXPECT_EQ(arguments_of_role(inputs, Role::prefill), "--kv-transfer-config.kv_connector=NixlConnector");
}

TEST(Transfer, ReachesAnEngineThroughAScriptThatPassesItsArgumentsOn) {
  const Inputs inputs =
      split_inputs(R"({worker: {command: [bash, -ec, 'cd /; exec python3 -m sglang.launch_server "$@"']},
                                         pdSpec: {prefillSpec: {args: [--tp, "2"]}}})");
  EXPECT_EQ(arguments_of_role(inputs, Role::prefill), "sh --tp 2 --disaggregation-mode=prefill");
  EXPECT_EQ(arguments_of_role(inputs, Role::decode), "sh --disaggregation-mode=decode");
}

TEST(Transfer, ThatCannotWorkLeavesDecodersToServeAlone) {
  const Options containers{.has_nodes = false};
  for (const auto& [inputs, cause] : {
           std::pair(split_inputs("worker: {command: [llama-server]}"), "not known to be either"),
           std::pair(split_inputs("worker: {command: [sh, -c, vllm serve m]}"), "not known to be either"),
           std::pair(
               split_inputs("pdSpec: {prefillSpec: {args: [--kv-transfer-config.kv_connector=MooncakeConnector]}}"),
               "the prefill role's --kv-transfer-config has no NixlConnector"),
           std::pair(split_inputs("worker: {command: [sglang], args: [--disaggregation-mode, decode]}"),
                     "the prefill role is given --disaggregation-mode decode"),
           std::pair(split_inputs("{}", containers), "--runtime process"),
       }) {
    EXPECT_THAT(transfer_configured(inputs).value_or(Condition()).message, HasSubstr(cause));
    EXPECT_THAT(to_text(render(inputs)), testing::AllOf(Not(HasSubstr("chat-prefill")), Not(HasSubstr("Nixl"))));
  }
}

TEST(Roles, AreRefusedWithMoreRanksThanGpus) {
  Json object = split_inputs("pdSpec: {prefillSpec: {resources: {limits: {nvidia.com/gpu: 2}}}}").object;
  object["spec"]["worker"]["args"] = Strings{"-tp", "4"};
  const Result<Inputs> inputs = read_inputs(object, guarded_cluster);
  ASSERT_FALSE(inputs);
  EXPECT_THAT(inputs.error().text(), HasSubstr("the prefill role's parallel sizes make 4 ranks, and it has 2 GPUs"));
}

TEST(RolePlacement, RequiresOneZoneOnlyWhereEveryNodeNamesIts) {
  Inputs inputs = split_inputs();
  const auto rules = [&] { return to_text(at(render_placement(inputs), "affinity.podAffinity")); };
  EXPECT_THAT(rules(), testing::AllOf(HasSubstr("preferred"), HasSubstr(zone_group_of(split_inputs("modelVersion: b"))),
                                      Not(HasSubstr("required"))));
  inputs.traits.labels_zones = true;
  EXPECT_THAT(rules(), HasSubstr("required"));
  inputs.roles->topology.same_zone = false;
  EXPECT_EQ(rules(), "null");
}

TEST(RolePlacement, NarrowsTheEndpointsNodesAndCachesCoverBothRoles) {
  const Inputs inputs = split_inputs(R"({instanceTypes: [big, bigger], pdSpec: {
    prefillSpec: {nodeSelector: {pool: p}}, decodingSpec: {nodeSelector: {pool: d}},
    topologySpec: {availabilityZone: east, placementGroup: near}}})");
  const auto suits = [](const api::NodeDemands& demands, const StringMap& changes) {
    api::Node node{.metadata = {.labels = {{"node.kubernetes.io/instance-type", "bigger"},
                                           {"pool", "d"},
                                           {"davit.dev/placement-group", "near"}}}};
    for (const auto& [label, value] : changes) node.metadata.labels[label] = value;
    return demands.are_met_by(node);
  };
  const api::NodeDemands decode = node_demands_of(inputs);
  EXPECT_TRUE(suits(decode, {}));
  EXPECT_TRUE(suits(decode, {{"topology.kubernetes.io/zone", "east"}}));
  for (const char* label :
       {"topology.kubernetes.io/zone", "davit.dev/placement-group", "pool", "node.kubernetes.io/instance-type"}) {
    EXPECT_FALSE(suits(decode, {{label, "p"}})) << label;
  }
  EXPECT_TRUE(suits(node_demands_of_any_role(inputs), {{"pool", "p"}}));
  EXPECT_FALSE(suits(node_demands_of_any_role(inputs), {{"pool", "other"}}));
}

api::PodPtr pod_in_state(const Json& pod_template, std::string_view status) {
  Json pod = pod_template;
  pod["status"] = from_yaml(status);
  return std::make_shared<const api::Pod>(api::Pod::read(pod));
}

constexpr std::string_view is_ready = "conditions: [{type: Ready, status: 'True'}]";
constexpr std::string_view is_starting = "{}";
constexpr std::string_view is_unscheduled =
    "conditions: [{type: PodScheduled, status: 'False', message: Insufficient gpu}]";
constexpr std::string_view is_crashing =
    "containerStatuses: [{name: chat, restartCount: 5, lastState: {terminated: {exitCode: 1}}}]";

TEST(Roles, TheServiceHasOnlyDecodersOnceOneServes) {
  const auto selected_role = [](const api::Pods& pods) {
    const Json service = render_supporting_objects(split_inputs(), pods).front();
    return text_at(member(at(service, "spec.selector"), api::role_label));
  };
  const api::PodPtr earlier = pod_in_state(render_pod_template(split_inputs("pdSpec: null")), is_ready);
  EXPECT_EQ(selected_role({}), "decode");
  EXPECT_EQ(selected_role({earlier}), "");
  EXPECT_EQ(selected_role({earlier, pod_in_state(render_pod_template(split_inputs()), is_ready)}), "decode");
}

TEST(Roles, OnlySglangsDecodersNeedAPrefillReplicaOfTheirRevision) {
  const auto ready_pod = [](Role role, std::string_view more) {
    return pod_in_state(render_pod_template(with_role(split_inputs(more), role)), is_ready);
  };
  const std::string_view sglang = "worker: {command: [sglang]}";
  const auto answering = [](api::PodPtr decoder, api::Pods prefill) {
    return count_answering({{.pods = {std::move(decoder)}}, {.pods = std::move(prefill)}}, {});
  };
  EXPECT_EQ(answering(ready_pod(Role::decode, "{}"), {}), 1);
  EXPECT_EQ(
      answering(ready_pod(Role::decode, sglang), {ready_pod(Role::prefill, "worker: {command: [sglang, serve]}")}), 0);
  EXPECT_EQ(answering(ready_pod(Role::decode, sglang), {ready_pod(Role::prefill, sglang)}), 1);
}

// An edit of an endpoint with one prefill replica and two decoders, all serving.
class PairedEdit : public testing::Test {
 protected:
  using Hold = RolloutState::Hold;

  struct Side {
    Role role;
    std::int64_t desired;
    RolloutState rollout;
    Observed observed;
  };

  PairedEdit() {
    for (Side* side : {&prefill, &decode}) {
      side->rollout = advance_rollout({}, with_role(old, side->role), {}, {});
      has(*side, side->desired, {});
    }
    advance(0s);
  }

  // So many old pods that serve, and new ones in these states.
  void has(Side& side, std::int64_t older, std::initializer_list<std::string_view> states) const {
    side.observed = {
        std::make_shared<const api::Deployment>(api::Deployment{.spec = {.replicas = side.desired}}),
        api::Pods(static_cast<size_t>(older), pod_in_state(render_pod_template(with_role(old, side.role)), is_ready))};
    for (const std::string_view state : states) side.observed.pods.push_back(pod_in_state(side.rollout.wanted, state));
  }

  // Twice, as each write leads to another reconcile.
  void advance(Duration later) {
    now += later;
    for (Side* side : {&prefill, &decode, &prefill, &decode}) {
      const Side& other = side == &prefill ? decode : prefill;
      const Partner partner{other.rollout, other.observed};
      side->rollout = advance_rollout(side->rollout, with_role(edited, side->role), side->observed, now, &partner);
    }
  }

  void make_decoders_go_in_place() {
    has(prefill, 1, {is_unscheduled});
    has(decode, 2, {is_unscheduled});
    advance(0s);
    advance(1min);
    ASSERT_TRUE(decode.rollout.in_place);
    ASSERT_FALSE(prefill.rollout.in_place);
  }

  Inputs old = split_inputs();
  Inputs edited = split_inputs("modelVersion: b");
  Side prefill{Role::prefill, 1};
  Side decode{Role::decode, 2};
  WallTime now = WallClock::from_time_t(2'000'000'000);
};

TEST_F(PairedEdit, KeepsOldReplicasUntilBothRolesHaveANewOne) {
  const auto spec_of_prefill = [&] {
    return render_deployment(with_role(edited, Role::prefill), prefill.rollout)["spec"];
  };
  EXPECT_EQ(spec_of_prefill()["minReadySeconds"], 3599);
  has(prefill, 1, {is_ready});
  has(decode, 2, {is_starting});
  advance(1min);
  EXPECT_GT(spec_of_prefill()["minReadySeconds"], 1'000'000'000);
  EXPECT_EQ(decode.rollout.hold, Hold::none);
  has(decode, 2, {is_ready});
  advance(1min);
  EXPECT_FALSE(spec_of_prefill().contains("minReadySeconds"));
  EXPECT_EQ(spec_of_prefill()["progressDeadlineSeconds"], 3600);
}

TEST_F(PairedEdit, StopsARolesOnlyReplicaLast) {
  make_decoders_go_in_place();
  has(decode, 1, {is_starting});
  advance(10min);
  EXPECT_FALSE(prefill.rollout.in_place);
  has(decode, 1, {is_ready});
  advance(1s);
  EXPECT_TRUE(prefill.rollout.in_place);
  EXPECT_EQ(decode.rollout.hold, Hold::waiting);
}

TEST_F(PairedEdit, GivesBackTheRoomThatTheOtherRoleFreed) {
  make_decoders_go_in_place();
  has(prefill, 1, {is_starting});
  has(decode, 1, {is_unscheduled});
  advance(0s);
  advance(10min);
  EXPECT_EQ(decode.rollout.rejection, "");
  EXPECT_FALSE(prefill.rollout.in_place);
  has(prefill, 1, {is_ready});
  advance(1s);
  EXPECT_TRUE(prefill.rollout.in_place);
}

TEST_F(PairedEdit, IsRolledBackInBothRolesWhenEitherFails) {
  make_decoders_go_in_place();
  has(decode, 1, {is_ready});
  has(prefill, 1, {is_crashing});
  advance(1min);
  for (const Side* side : {&prefill, &decode}) {
    EXPECT_EQ(side->rollout.active_revision(), revision_of(old));
    EXPECT_EQ(side->rollout.hold, Hold::none);
  }
}

TEST_F(PairedEdit, FallsBackOnlyToARevisionThatServedInBothRoles) {
  has(prefill, 1, {is_ready});
  has(decode, 2, {is_crashing});
  const Partner partner{decode.rollout, decode.observed};
  const Inputs mended = with_role(split_inputs("modelVersion: c"), Role::prefill);
  const RolloutState next = advance_rollout(prefill.rollout, mended, prefill.observed, now, &partner);
  EXPECT_EQ(label_of(next.fallback, revision_label), revision_of(old));
}

}  // namespace
}  // namespace davit::controllers::endpoint
