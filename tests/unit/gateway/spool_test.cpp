#include "gateway/telemetry/capture/spool.hpp"

#include "base/digest.hpp"
#include "support.hpp"

namespace davit::gateway::capture {
namespace {

const ObjectKey chat{"default", "chat"};
const ObjectKey other{"default", "other"};
const api::TierSettings one_each{.batch_size = 1, .flush_interval = 0s};

class SpoolTest : public testing::Test {
 protected:
  std::unique_ptr<Spool> open(std::uint64_t max_bytes = 1000) {
    const auto count = [this](const ObjectKey& endpoint, std::uint64_t records, const std::string& /*cause*/) {
      dropped[endpoint] += records;
    };
    return std::make_unique<Spool>(folder / "spool", max_bytes,
                                   Spool::Listener{[](const ObjectKey& /*endpoint*/) {}, count});
  }

  ScratchFolder folder;
  std::map<ObjectKey, std::uint64_t> dropped;
};

TEST_F(SpoolTest, TheEndpointThatHoldsTheMostMakesRoom) {
  const auto spool = open(20);
  spool->set_destination({.endpoint = chat});
  spool->set_destination({.endpoint = other});
  for (int i = 0; i < 5; ++i) spool->append(chat, api::CaptureTier::pod, one_each, fmt::format("one{}\n", i), {});
  spool->append(other, api::CaptureTier::pod, one_each, "mine\n", {});
  EXPECT_EQ(dropped, (std::map<ObjectKey, std::uint64_t>{{chat, 2}}));
  EXPECT_EQ(read_batch(spool->next(other).value().path), "mine\n");
  EXPECT_EQ(read_batch(spool->next(chat).value().path), "one0\n");
}

// What users have on disk. Every later version must open it.
TEST_F(SpoolTest, OpensFormatOneAndLeavesOutALineThatACrashCut) {
  const fs::path own = folder / "spool" / sha256_hex("default/chat").substr(0, 24);
  ASSERT_TRUE(make_folders(own));
  ASSERT_TRUE(write_file(
      own / "destination.json",
      R"({"format":1,"namespace":"default","name":"chat","root":"s3://b/p","endpointName":"c","kmsKeys":["k","",""]})"));
  ASSERT_TRUE(write_file(own / "01b8dac5-b400-7000-8000-000000000000.sme", "whole\nha"));
  const auto spool = open();
  ASSERT_TRUE(spool->recover());
  const Spool::BatchFile file = spool->next(chat).value();
  EXPECT_EQ(read_batch(file.path), "whole\n");
  const Destination destination = spool->destination_of(chat).value();
  EXPECT_EQ(destination.kms_keys[0], "k");
  EXPECT_EQ(object_name(destination, file.batch.tier, file.batch.id, ""),
            "sme/c/AllTraffic/2030/01/01/00/00-00-000-01b8dac5-b400-7000-8000-000000000000.jsonl");
  spool->remove_next(chat);
  EXPECT_FALSE(path_exists(own));
}

TEST_F(SpoolTest, RefusesANewerFormatUntouched) {
  ASSERT_TRUE(make_folders(folder / "spool/a"));
  ASSERT_TRUE(write_file(folder / "spool/a/destination.json", R"({"format":2})"));
  EXPECT_THAT(error_of(open()->recover()), HasSubstr("it is in format 2"));
  EXPECT_TRUE(path_exists(folder / "spool/a/destination.json"));
}

}  // namespace
}  // namespace davit::gateway::capture
