#include "api/kv_transfer.hpp"

#include <gtest/gtest.h>

namespace davit::api {
namespace {

KvTransfer transfer_of(const Strings& words, const StringMap& variables = {}) {
  Json container{{"args", words}};
  for (const auto& [name, value] : variables) container["env"].push_back({{"name", name}, {"value", value}});
  return read_kv_transfer(container);
}

TEST(KvTransfer, FindsNixlInEveryFormOfTheFlag) {
  const std::string json =
      R"({"kv_connector": "NixlConnector", "kv_connector_extra_config": {"kv_lease_duration": 9}})";
  const KvTransfer expected{.protocol = TransferProtocol::vllm, .lease = 9s};
  EXPECT_EQ(transfer_of({"--kv-transfer-config", json}), expected);
  EXPECT_EQ(transfer_of({"--kv_transfer_config=" + json}), expected);
  EXPECT_EQ(transfer_of({"--kv-transfer-config.kv_connector", "NixlConnector",
                         "--kv-transfer-config.kv_connector_extra_config.kv_lease_duration=9"}),
            expected);
  EXPECT_EQ(transfer_of({"sh", "-c", "exec vllm serve m \\\n --kv-transfer-config " + to_text(json)}), expected);
  EXPECT_EQ(transfer_of({"--kv-transfer-config", "$(KV)"}, {{"KV", json}}), expected);
  EXPECT_EQ(transfer_of({"sh", "-c", "vllm serve $MODEL --kv-transfer-config \"${KV}\" $"}, {{"KV", json}}), expected);
}

TEST(KvTransfer, FindsNixlAmongSeveralConnectors) {
  EXPECT_EQ(transfer_of({"--kv-transfer-config",
                         R"({"kv_connector":"MultiConnector","kv_connector_extra_config":{"connectors":)"
                         R"([{"kv_connector":"LMCacheConnectorV1"},{"kv_connector":"NixlConnector"}]}})"}),
            KvTransfer{.protocol = TransferProtocol::vllm});
}

TEST(KvTransfer, CountsNoConnectorThatSpeaksAnotherProtocol) {
  for (const std::string name : {"LMCacheConnectorV1", "MooncakeConnector", "P2pNcclConnector", "NixlConnectorV9"}) {
    EXPECT_EQ(transfer_of({"--kv-transfer-config", to_text({{"kv_connector", name}})}), KvTransfer()) << name;
  }
}

TEST(KvTransfer, ReadsSglangsModeAndPort) {
  EXPECT_EQ(transfer_of({"--disaggregation-mode=decode"}), KvTransfer{.protocol = TransferProtocol::sglang});
  EXPECT_EQ(transfer_of({"--disaggregation-mode", "null"}), KvTransfer());
  const Strings prefill{"--disaggregation-mode", "prefill", "--disaggregation-bootstrap-port", "$(PORT)"};
  EXPECT_EQ(transfer_of(prefill, {{"PORT", "9001"}}).bootstrap_port, 9001);
  EXPECT_EQ(transfer_of(prefill, {{"PORT", "99999"}}).bootstrap_port, 8998);
}

}  // namespace
}  // namespace davit::api
