#include "api/child_names.hpp"

#include "base/pattern.hpp"
#include "support.hpp"

namespace davit::api {
namespace {

TEST(ChildNames, ANameThatFitsIsKept) {
  const std::string longest(47, 'a');
  EXPECT_EQ(dns_label_for(longest, "-routing-service"), longest + "-routing-service");
  EXPECT_EQ(label_value_for("3.1-instruct"), "3.1-instruct");
  EXPECT_EQ(object_name_for("a.b", "-certificate"), "a.b-certificate");
}

// A change to these would rename the children of existing endpoints.
TEST(ChildNames, AHashNeverChanges) {
  EXPECT_EQ(dns_label_for("llama-3.1", "-tls"), "llama-3-1-26cd283e-tls");
  EXPECT_EQ(dns_label_for("7b"), "n7b-925a7bf1");
}

TEST(ChildNames, AreValidAndDistinctWhereverANameIsCut) {
  std::set<std::string> labels;
  std::set<std::string> objects;
  for (size_t dot = 1; dot < 252; ++dot) {
    std::string name(253, 'a');
    name[dot] = '.';
    const std::string label = dns_label_for(name, "-routing-service");
    const std::string object = object_name_for(name, "-certificate");
    EXPECT_TRUE(matches_pattern(label, "^[a-z][-a-z0-9]{0,61}[a-z0-9]$")) << label;
    EXPECT_TRUE(object.size() <= 253 && !object.contains(".-")) << object;
    labels.insert(label);
    objects.insert(object);
  }
  EXPECT_EQ(labels.size(), 251);
  EXPECT_EQ(objects.size(), 251);
}

}  // namespace
}  // namespace davit::api
