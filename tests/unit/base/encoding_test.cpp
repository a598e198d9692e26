#include "base/encoding.hpp"

#include "support.hpp"

namespace davit {
namespace {

TEST(Base64, EveryLengthAndEveryByteComesBack) {
  EXPECT_EQ(to_base64("Wide registers take 24 bytes at once.\xFB\xFF"),
            "V2lkZSByZWdpc3RlcnMgdGFrZSAyNCBieXRlcyBhdCBvbmNlLvv/");
  std::string bytes;
  for (int length = 0; length < 800; ++length) {
    ASSERT_EQ(from_base64(to_base64(bytes)), bytes);
    bytes += static_cast<char>(length * 37);
  }
}

}  // namespace
}  // namespace davit
