#include "http/header_edits.hpp"

#include "support.hpp"

namespace davit::http {
namespace {

using enum HeaderEdit::Action;

TEST(HeaderEdits, ActOnEveryLineOfANameInAnyCase) {
  std::string head = "HTTP/1.1 200 OK\r\nA: 1\r\nAb: 2\r\na: 3\r\nB: 4\r\nb: 5\r\nC: 6\r\nSet-Cookie: x\r\n\r\n";
  edit_head(HeaderEdits{{remove, "a"}, {set, "b", "7"}, {add, "c", "8"}, {add, "set-cookie", "y"}, {add, "D", "9"}},
            head);
  EXPECT_EQ(head, "HTTP/1.1 200 OK\r\nAb: 2\r\nC: 6,8\r\nSet-Cookie: x\r\nb: 7\r\nset-cookie: y\r\nD: 9\r\n\r\n");
}

TEST(HeaderEdits, AreUnsafeIfTheyCouldChangeHowAMessageIsRead) {
  for (const HeaderEdit& edit : HeaderEdits{{set, "Transfer-Encoding", "chunked"},
                                            {remove, "content-length"},
                                            {set, ":path", "/"},
                                            {set, "a b", "c"},
                                            {add, "a", "b\nc: d"},
                                            {set, ""}}) {
    EXPECT_FALSE(edit.is_safe()) << edit.name;
  }
  EXPECT_TRUE((HeaderEdit{set, "X-Team", "caf\xc3\xa9\t1"}.is_safe()));
}

}  // namespace
}  // namespace davit::http
