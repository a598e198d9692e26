#include "engines/cache_events.hpp"

#include "support.hpp"

namespace davit::engines {
namespace {

std::string packed(const Json& batch) {
  std::string bytes;
  Json::to_msgpack(batch, bytes);
  return bytes;
}

TEST(CacheEvents, ListsAndMapsSayTheSame) {
  for (const char* event : {"[BlockStored, [-1, 7], 3, [1, 2, 3, 4], 2, null, GPU, null, [null, [image]]]",
                            "{type: BlockStored, block_hashes: [-1, 7], parent_block_hash: 3, token_ids: [1, 2, 3, 4], "
                            "block_size: 2, extra_keys: [null, [image]], newer_field: 1}"}) {
    const auto events = decode_cache_events(packed(from_yaml(fmt::format("[1.5, [[Unknown], {}]]", event)))).value();
    ASSERT_EQ(events.size(), 1);
    EXPECT_THAT(events[0].blocks, ElementsAre(UINT64_MAX, 7));
    EXPECT_THAT(events[0].tokens, ElementsAre(1, 2, 3, 4));
    EXPECT_EQ(events[0].parent, 3);
    EXPECT_EQ(events[0].plain_blocks, 1);
  }
}

TEST(CacheEvents, ASaltCountsWhereverAnEnginePutsIt) {
  const auto salt_and_blocks = [](std::string_view event) {
    const CacheEvent read = decode_cache_events(packed(from_yaml(fmt::format("[1.5, [{}]]", event)))).value().at(0);
    return fmt::format("{} {}", read.salt, read.plain_blocks);
  };
  const std::string list = "[BlockStored, [7], null, [1, 2], 2, null, GPU, ";
  const std::string map = "{type: BlockStored, block_hashes: [7], token_ids: [1, 2], block_size: 2, ";
  for (const std::string& salted :
       {list + "{cache_salt: a}]", list + "null, [[a]]]", map + "cache_salt: a}", map + "extra_keys: [[a]]}"}) {
    EXPECT_EQ(salt_and_blocks(salted), "a 1") << salted;
  }
  for (const std::string& plain : {list + "{session_id: a}]", list + "null, [null]]", map + "cache_salt: null}"}) {
    EXPECT_EQ(salt_and_blocks(plain), " 1") << plain;
  }
  EXPECT_EQ(salt_and_blocks(map + "extra_keys: [[[image, 0], a]]}"), " 0");
}

TEST(CacheEvents, ABinaryHashCountsByItsLastEightBytes) {
  Json batch = from_yaml("{ts: 1, events: [[BlockRemoved, [0]]]}");
  batch["events"][0][1][0] = Json::binary({9, 9, 0, 0, 0, 0, 0, 0, 1, 2});
  EXPECT_THAT(decode_cache_events(packed(batch)).value().at(0).blocks, ElementsAre(258));
}

TEST(CacheEvents, MalformedPayloadsAreRefused) {
  const std::string whole = packed(from_yaml("[1, [[BlockStored, [1], null, [1, 2], 2]]]"));
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(decode_cache_events(whole.substr(0, size))) << size;
  EXPECT_FALSE(decode_cache_events(std::string(1'000'000, '\x91')));
  EXPECT_FALSE(decode_cache_events("\xdd\xff\xff\xff\xff"));
  for (const char* batch : {"[1]", "[1, [7]]", "[1, [[BlockRemoved]]]", "[1, [[BlockRemoved, [x]]]]",
                            "[1, [[BlockStored, [1], null, [1], 0]]]"}) {
    EXPECT_FALSE(decode_cache_events(packed(from_yaml(batch)))) << batch;
  }
}

}  // namespace
}  // namespace davit::engines
