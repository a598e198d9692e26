#include "standalone/server/patch.hpp"

#include <algorithm>

#include "api/schema.hpp"
#include "standalone/server/lists.hpp"

namespace davit::standalone {
namespace {

constexpr std::string_view order_directive = "$setElementOrder/";
constexpr std::string_view delete_directive = "$deleteFromPrimitiveList/";
constexpr size_t max_operations = 10'000;
constexpr int max_copies = 8;

// Items that `order` does not name go last.
void reorder(const Json& schema, Json& list, const Json& order) {
  if (!list.is_array()) return;
  std::map<std::string, size_t> ranks;
  for (const Json& item : list_at(order)) ranks.emplace(item_name(schema, item), ranks.size());
  std::ranges::stable_sort(list.get_ref<Json::array_t&>(), {}, [&](const Json& item) {
    const auto rank = ranks.find(item_name(schema, item));
    return rank == ranks.end() ? ranks.size() : rank->second;
  });
}

struct Merger {
  bool takes_order = false;

  [[nodiscard]] Json value(const Json& schema, Json base, const Json& overlay) const {
    if (overlay.is_array() && has_keyed_items(schema)) return list(schema, list_at(base), overlay);
    if (!overlay.is_object()) return overlay;
    if (!base.is_object() || text_at(overlay, "$patch") == "replace") base = Json::object();
    for (const auto& [key, change] : members_at(overlay)) {
      if (key.starts_with('$')) continue;
      if (change.is_null() || text_at(change, "$patch") == "delete") {
        base.erase(key);
      } else {
        base[key] = value(api::member_schema(schema, key), std::move(base[key]), change);
      }
    }
    for (const auto& [key, argument] : members_at(overlay)) follow(schema, base, key, argument);
    return base;
  }

  [[nodiscard]] Json list(const Json& schema, Json::array_t items, const Json& overlay) const {
    if (!find_item(list_at(overlay), "$patch", "replace").is_null()) items.clear();
    // Only these can be matched, so a key that the overlay repeats stays repeated, for validation to refuse.
    std::map<std::string, size_t> unmatched;
    for (size_t i = 0; i < items.size(); ++i) unmatched.emplace(item_name(schema, items[i]), i);
    for (const Json& change : overlay) {
      const std::string& directive = text_at(change, "$patch");
      if (directive == "replace") continue;
      const auto match = unmatched.extract(item_name(schema, change));
      Json& item = match ? items[match.mapped()] : items.emplace_back();
      item = directive == "delete" ? Json() : value(at(schema, "items"), std::move(item), change);
    }
    std::erase(items, Json());
    Json merged = std::move(items);
    if (takes_order) reorder(schema, merged, overlay);
    return merged;
  }

  static void follow(const Json& schema, Json& object, const std::string& directive, const Json& argument) {
    const auto is_named = [&](const Json& item) { return std::ranges::count(list_at(argument), item) > 0; };
    if (directive == "$retainKeys") {
      std::erase_if(object.get_ref<Json::object_t&>(), [&](const auto& entry) { return !is_named(entry.first); });
    }
    const std::string field(cut(directive, '/').second);
    if (!member(object, field).is_array()) return;
    if (directive.starts_with(order_directive)) reorder(api::member_schema(schema, field), object[field], argument);
    if (directive.starts_with(delete_directive)) std::erase_if(object[field].get_ref<Json::array_t&>(), is_named);
  }
};

}  // namespace

Json merge(const Json& schema, Json base, const Json& overlay) {
  return Merger{}.value(schema, std::move(base), overlay);
}

Json merge_in_order(const Json& schema, Json base, const Json& overlay) {
  return Merger{true}.value(schema, std::move(base), overlay);
}

Result<Json> apply_json_patch(const Json& base, const Json& operations) {
  // Each copy can double the object.
  const auto copies = std::ranges::count_if(list_at(operations),
                                            [](const Json& operation) { return text_at(operation, "op") == "copy"; });
  if (operations.size() > max_operations || copies > max_copies) {
    return fail(Code::too_large, "a JSON patch may have {} operations, and {} of them copies", max_operations,
                max_copies);
  }
  try {
    return base.patch(operations);
  } catch (const Json::exception& error) {
    return fail(Code::invalid, "the JSON patch cannot be applied: {}", cut(error.what(), ' ').second);
  }
}

}  // namespace davit::standalone
