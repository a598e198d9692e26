#include "controllers/autoscale/roles.hpp"

#include "api/endpoint.hpp"
#include "controllers/autoscale/status.hpp"
#include "support.hpp"

namespace davit::controllers::autoscale {
namespace {

using api::Role;

ScaledEndpointPtr split_endpoint(std::string_view fields = "{}", const std::string& name = "chat") {
  Json spec = parse_json(fields).value();
  for (const char* role : {"prefillSpec", "decodingSpec"}) spec["pdSpec"][role] = Json::object();
  return std::make_shared<ScaledEndpoint>(
      ScaledEndpoint::read({{"metadata", {{"namespace", "default"}, {"name", name}, {"uid", name}}}, {"spec", spec}}));
}

Workload role_workload(const ScaledEndpointPtr& endpoint, Role role) {
  return {.owner = {endpoint, &endpoint->metadata},
          .reference = {.kind = "Deployment", .key = api::deployment_of(endpoint->metadata.key, role)},
          .role = role,
          .endpoint = endpoint,
          .replicas = 1};
}

TEST(RoleScaling, OnlyDecodersFallBackOnTheEndpointsOwnSpec) {
  const auto shared = split_endpoint(R"({"autoScalingSpec": {"maxReplicaCount": 7}})");
  EXPECT_FALSE(shared->role_at({"default", "chat-prefill"}).replicas);
  EXPECT_EQ(shared->role_at({"default", "chat"}).replicas.value().max_replicas, 7);

  const auto own = split_endpoint(R"({"autoScalingSpec": {"maxReplicaCount": 7}, "pdSpec": {"autoScalingSpec":
      {"prefillAutoScaling": {"maxReplicaCount": 2}, "decodingAutoScaling": {}}}})");
  EXPECT_EQ(own->role_at({"default", "chat-prefill"}).replicas.value().max_replicas, 2);
  EXPECT_EQ(own->role_at({"default", "chat"}).replicas.value().max_replicas, 5);
}

TEST(RoleScaling, ThePoolsOfTheTwoRolesAreNeverAddedUp) {
  Workload decode = role_workload(split_endpoint(), Role::decode);
  const GatewayReports reports{{{.ns = "default", .requests = 5, .endpoints = {{"chat"}}},
                                {.ns = "default", .is_prefill = true, .requests = 2, .endpoints = {{"chat"}}},
                                {.ns = "other", .is_prefill = true, .requests = 9, .endpoints = {{"chat"}}}}};
  EXPECT_EQ(total_demand(reports, std::array{&decode}, false).value().requests, 5);
  EXPECT_EQ(total_demand(reports, std::array{&decode}, true).value().requests, 2);
}

TEST(RoleScaling, TheOtherRoleIsOfTheSameEndpointAndDavitsToSize) {
  const auto chat = split_endpoint();
  std::vector workloads{role_workload(chat, Role::decode),
                        role_workload(split_endpoint("{}", "sibling"), Role::prefill),
                        role_workload(chat, Role::prefill)};
  EXPECT_EQ(find_other_role(workloads[0], workloads), &workloads[2]);
  EXPECT_EQ(find_other_role(workloads[1], workloads), nullptr);
  workloads[2].foreign_scaler = "the ScaledObject chat";
  EXPECT_EQ(find_other_role(workloads[0], workloads), nullptr);
}

TEST(EndpointCondition, TellsWhichRolesItSpeaksFor) {
  const Condition active{"Autoscaling", true, "Active", "sized"};
  EXPECT_EQ(endpoint_condition({{Role::both, active}}), active);
  for (const Role role : {Role::both, Role::prefill, Role::decode}) {
    const Condition one = endpoint_condition({{role, active}});
    EXPECT_EQ(api::is_autoscaled(one, Role::prefill), role == Role::prefill);
    EXPECT_EQ(api::is_autoscaled(one, Role::decode), role != Role::prefill);
  }
  const Condition two = endpoint_condition({{Role::decode, active}, {Role::prefill, active}});
  EXPECT_EQ(two.message, "prefill: sized\ndecode: sized");
  EXPECT_TRUE(api::is_autoscaled(two, Role::prefill) && api::is_autoscaled(two, Role::decode));
}

TEST(EndpointCondition, HasAFaultsReasonUnlessTheDecodersAreLeftToAnother) {
  const Condition active{"Autoscaling", true, "Active", "sized"};
  const Condition failed{"Autoscaling", false, "ScaleFailed", "refused"};
  const Condition foreign = foreign_scaler_condition("the ScaledObject chat");
  const auto reason = [](const Condition& prefill, const Condition& decode) {
    return endpoint_condition({{Role::prefill, prefill}, {Role::decode, decode}}).reason;
  };
  EXPECT_EQ(reason(failed, active), "ScaleFailed");
  EXPECT_EQ(reason(foreign, active), "Active");
  EXPECT_EQ(reason(failed, foreign), api::foreign_autoscaler_reason);
}

}  // namespace
}  // namespace davit::controllers::autoscale
