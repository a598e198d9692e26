#include "controllers/binding.hpp"

#include "support.hpp"

namespace davit::controllers {
namespace {

TEST(Binding, APendingClaimIsEditedOnceForEachPhaseOfItsVolume) {
  std::atomic<int> edits = 0;
  const LocalServer api([&](const http::ServerRequest& request, http::Responder& responder) {
    EXPECT_EQ(request.path, "/api/v1/namespaces/default/persistentvolumeclaims/tiny");
    ++edits;
    responder.send(200, http::json_type, "{}");
  });
  const kube::Client client({.server = api.url(), .transport = {.use_proxy = false}});
  const auto edits_for = [&](std::string_view claim_phase, std::string_view noted, std::string_view volume_phase) {
    Json claim = kube::volume_claims.stub({"default", "tiny"});
    claim["metadata"]["annotations"]["davit.dev/volume-phase"] = noted;
    claim["status"]["phase"] = claim_phase;
    Json volume;
    volume["status"]["phase"] = volume_phase;
    EXPECT_TRUE(hasten_binding(client, std::make_shared<const Json>(claim), std::make_shared<const Json>(volume)));
    return edits.exchange(0);
  };
  EXPECT_EQ(edits_for("Pending", "", "Pending"), 0);
  EXPECT_EQ(edits_for("Pending", "", "Available"), 1);
  EXPECT_EQ(edits_for("Pending", "Available", "Available"), 0);
  EXPECT_EQ(edits_for("Pending", "Available", "Bound"), 1);
  EXPECT_EQ(edits_for("Pending", "Bound", "Bound"), 0);
  EXPECT_EQ(edits_for("Bound", "", "Bound"), 0);
}

}  // namespace
}  // namespace davit::controllers
