#include "properties.hpp"
#include "standalone/server/managed_fields.hpp"

namespace davit::standalone {
namespace {

const Json schema = from_yaml(R"(
type: object
properties:
  spec:
    type: object
    properties:
      labels: {type: object, additionalProperties: {type: integer}}
      items:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name]
        items: {type: object, properties: {name: {type: string}, value: {type: integer}}}
)");

// Each field is written twice: as a member of an object, and as an item of a keyed list.
using Fields = std::map<std::string, int>;

Json object_with(const Fields& fields) {
  Json object{{"apiVersion", "v1"}, {"kind", "Thing"}, {"metadata", {{"name", "a"}}}};
  for (const auto& [name, value] : fields) {
    object["spec"]["labels"][name] = value;
    object["spec"]["items"].push_back({{"name", name}, {"value", value}});
  }
  return object;
}

Result<Json> applied(const Json& live, const std::string& manager, const Fields& wanted, bool force) {
  ManagedFields managed_fields(schema, live);
  Json merged = TRY(managed_fields.apply({manager, true}, object_with(wanted), force));
  managed_fields.write(merged, WallTime());
  return merged;
}

using ApplyProperty = Seeded;
INSTANTIATE_TEST_SUITE_P(Seed, ApplyProperty, seeds);

TEST_P(ApplyProperty, AnObjectIsWhatItsManagersLastAppliedAndApplyingAgainChangesNothing) {
  std::map<std::string, Fields> owned;
  Json live;
  for (int step = 0; step < 60; ++step) {
    const std::string manager = std::to_string(draw(1, 3));
    const bool force = one_in(2);
    Fields wanted;
    for (int count = draw(0, 3); count > 0; --count) wanted[std::to_string(draw(1, 6))] = draw(1, 2);

    std::map<std::string, Fields> after = owned;
    after[manager] = wanted;
    size_t conflicts = 0;
    Fields expected;
    for (auto& [name, fields] : after) {
      conflicts += std::erase_if(fields, [&](const auto& field) {
        return wanted.contains(field.first) && wanted.at(field.first) != field.second;
      });
      expected.insert(fields.begin(), fields.end());
    }
    const Result<Json> result = applied(live, manager, wanted, force);
    ASSERT_EQ(result.has_value(), force || conflicts == 0) << error_of(result);
    if (!result) continue;
    owned = after;
    live = *result;

    Fields labels;
    Fields items;
    for (const auto& [name, value] : members_at(live, "spec.labels")) labels[name] = value;
    for (const Json& item : list_at(live, "spec.items")) {
      if (item.contains("value")) items[text_at(item, "name")] = item["value"];
    }
    ASSERT_EQ(labels, expected);
    ASSERT_EQ(items, expected);
    ASSERT_EQ(applied(live, manager, wanted, false).value(), live);
  }
}

}  // namespace
}  // namespace davit::standalone
