#include "controllers/autoscale/scale_target.hpp"

#include <atomic>

#include "controllers/autoscale/round_inputs.hpp"
#include "support.hpp"

namespace davit::controllers::autoscale {
namespace {

// A Deployment with no pods, on a server whose lists and writes can be held up.
struct SleepingDeployment {
  void serve(const http::ServerRequest& request, http::Responder& responder) const {
    if (!request.parameter("watch").empty()) {
      responder.begin(http::json_type);
      std::ignore = responder.caller_leaves_within(1min);
      return;
    }
    const bool is_list = request.path.ends_with("/pods");
    eventually([&] { return is_list ? may_list.load() : request.method == "GET" || may_write; });
    responder.send(200, http::json_type,
                   is_list ? R"({"metadata":{"resourceVersion":"1"},"items":[]})"
                           : R"({"spec":{"replicas":0},"status":{"selector":"app=chat"}})");
  }
  Result<ScaleTarget*> resolve() { return targets.resolve(reference, Clock::now()); }

  std::atomic<bool> may_list = true;
  std::atomic<bool> may_write = true;
  std::atomic<int> rounds_asked = 0;
  api::ScaleTargetRef reference{.kind = "Deployment", .key = {"default", "chat"}};
  LocalServer server{std::bind_front(&SleepingDeployment::serve, this)};
  kube::Client client{{.server = server.url(), .transport = {.use_proxy = false}}};
  ApiCalls calls{client, [this] { ++rounds_asked; }};
  ScaleTargets targets{client, calls};
};

TEST(ScaleTargets, ATargetIsKeptUntilItsWriteHasEnded) {
  SleepingDeployment deployment;
  ASSERT_TRUE(eventually([&] { return deployment.resolve().has_value(); }));
  deployment.may_write = false;
  const std::shared_future<Result<>> write = deployment.resolve().value()->resize(3);
  deployment.targets.sweep();
  deployment.targets.sweep();
  const Result<ScaleTarget*> kept = deployment.resolve();
  EXPECT_TRUE(kept && (*kept)->is_resizing());

  deployment.may_write = true;
  write.wait();
  deployment.targets.sweep();
  deployment.targets.sweep();
  EXPECT_FALSE(deployment.resolve());
}

TEST(ScaleTargets, AHurriedTargetAsksForARoundOnceItIsReadAndOnceItsPodsAreListed) {
  SleepingDeployment deployment;
  deployment.may_list = false;
  deployment.calls.hurry({deployment.reference.identity()});
  EXPECT_FALSE(deployment.resolve());
  ASSERT_TRUE(eventually([&] { return deployment.rounds_asked == 1; }));
  EXPECT_THAT(error_of(deployment.resolve()), HasSubstr("yet to be listed"));
  deployment.may_list = true;
  ASSERT_TRUE(eventually([&] { return deployment.rounds_asked == 2; }));
  EXPECT_TRUE(deployment.resolve());
}

TEST(SubjectsToHurry, AreTheModelAndTheTargetsThatRequestsWaitFor) {
  const auto workload = [](const std::string& name, const std::string& model) {
    const ObjectKey key{"default", name};
    return Workload{.owner = std::make_shared<api::ObjectMeta>(api::ObjectMeta{.key = key}),
                    .reference = {.kind = "Deployment", .key = key},
                    .model = model};
  };
  const std::array workloads{workload("small", "held"), workload("large", "held"), workload("other", "served")};
  const GatewayReports reports{.pools = {{.ns = "default", .models = {"held"}, .waiting = 1},
                                         {.ns = "default", .models = {"served"}, .running = 1}}};
  EXPECT_THAT(subjects_to_hurry(workloads, reports),
              testing::UnorderedElementsAre(workloads[0].model_key().text(), workloads[0].reference.identity(),
                                            workloads[1].reference.identity()));
}

}  // namespace
}  // namespace davit::controllers::autoscale
