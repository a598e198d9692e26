#include "standalone/deployments/plan.hpp"

#include "support.hpp"

namespace davit::standalone {
namespace {

// A letter for each pod: N and O are ready ones of the new template and an old one, and n and o are not ready.
std::pair<std::int64_t, std::string> plan_for(std::string_view spec, std::string_view letters) {
  const api::Deployment deployment = api::Deployment::read({{"spec", from_yaml(spec)}});
  api::Pods pods;
  for (const char letter : letters) {
    Json pod{{"metadata", {{"name", std::string(1, letter)}}}};
    pod["metadata"]["labels"][template_label] = std::tolower(letter) == 'n' ? template_hash(deployment) : "old";
    pod["status"]["conditions"].push_back(
        {{"type", "Ready"}, {"status", std::isupper(letter) != 0 ? "True" : "False"}});
    pods.push_back(std::make_shared<const api::Pod>(api::Pod::read(pod)));
  }
  const RolloutPlan plan = plan_rollout(deployment, pods, {});
  std::string removed;
  for (const api::PodPtr& pod : plan.remove) removed += pod->metadata.key.name;
  return {plan.create, removed};
}

using testing::Pair;

TEST(RolloutPlan, SurgesByOneAndRemovesAnOldPodOnlyForAReadyNewOne) {
  const char* spec = "{replicas: 2, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}";
  EXPECT_THAT(plan_for(spec, "OO"), Pair(1, ""));
  EXPECT_THAT(plan_for(spec, "OOn"), Pair(0, ""));
  EXPECT_THAT(plan_for(spec, "OON"), Pair(0, "O"));
  EXPECT_THAT(plan_for(spec, "OoN"), Pair(0, "o"));
  EXPECT_THAT(plan_for(spec, "NnN"), Pair(0, "n"));
}

TEST(RolloutPlan, InPlaceGivesUpOnePodAtATime) {
  const char* spec = "{replicas: 2, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}";
  EXPECT_THAT(plan_for(spec, "OO"), Pair(0, "O"));
  EXPECT_THAT(plan_for(spec, "O"), Pair(1, ""));
  EXPECT_THAT(plan_for(spec, "On"), Pair(0, ""));
}

TEST(RolloutPlan, FollowsKubernetessDefaultsAndRecreate) {
  EXPECT_THAT(plan_for("{replicas: 5}", "OOOOO"), Pair(2, "O"));
  EXPECT_THAT(plan_for("{replicas: 2, strategy: {type: Recreate}}", "OO"), Pair(0, "OO"));
  EXPECT_THAT(plan_for("{replicas: 2, paused: true}", "OO"), Pair(0, ""));
}

}  // namespace
}  // namespace davit::standalone
