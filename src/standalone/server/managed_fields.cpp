#include "standalone/server/managed_fields.hpp"

#include <algorithm>
#include <span>

#include "api/schema.hpp"
#include "standalone/server/lists.hpp"
#include "standalone/server/patch.hpp"

namespace davit::standalone {
namespace {

using Path = ManagedFields::Path;
// A null value marks a field that only holds others: a list's item, or an empty object.
using Leaves = std::map<Path, const Json*>;

void flatten(const Json& schema, const Json& value, Path& path, Leaves& leaves) {
  const auto descend = [&](std::string step, const Json& inner_schema, const Json& inner) {
    path.push_back(std::move(step));
    if (!path.back().starts_with("f:")) leaves[path] = nullptr;
    flatten(inner_schema, inner, path, leaves);
    path.pop_back();
  };
  if (value.is_object()) {
    if (value.empty()) leaves[path] = nullptr;
    for (const auto& [key, inner] : members_at(value)) descend("f:" + key, api::member_schema(schema, key), inner);
  } else if (value.is_array() && has_keyed_items(schema)) {
    for (const Json& item : value) descend(item_name(schema, item), at(schema, "items"), item);
  } else if (!value.is_null()) {
    leaves[path] = &value;
  }
}

// An object's identity, and what the server keeps about it, belong to no one.
bool can_be_owned(const Path& path) {
  if (path.empty() || path[0] == "f:apiVersion" || path[0] == "f:kind") return false;
  const auto is = [&](std::string_view name) { return path.size() > 1 && path[1] == name; };
  return path[0] != "f:metadata" || is("f:labels") || is("f:annotations") || is("f:finalizers") ||
         is("f:ownerReferences");
}

Leaves leaves_of(const Json& schema, const Json& object) {
  Leaves leaves;
  Path path;
  flatten(schema, object, path, leaves);
  std::erase_if(leaves, [](const auto& leaf) { return !can_be_owned(leaf.first); });
  return leaves;
}

bool begins_with(const Path& path, const Path& prefix) {
  return std::ranges::mismatch(prefix, path).in1 == prefix.end();
}

void read_fields(const Json& tree, Path& path, std::set<Path>& fields) {
  if (tree.empty() || tree.contains(".")) fields.insert(path);
  for (const auto& [step, subtree] : members_at(tree)) {
    if (step == ".") continue;
    path.push_back(step);
    read_fields(subtree, path, fields);
    path.pop_back();
  }
}

void add_field(Json& tree, const Path& path, const std::set<Path>& all) {
  Json* node = &tree;
  for (const std::string& step : path) node = &(*node)[step];
  *node = Json::object();
  if (const auto next = all.upper_bound(path); next != all.end() && begins_with(*next, path)) {
    (*node)["."] = Json::object();
  }
}

void erase_field(const Json& schema, Json& value, std::span<const std::string> path) {
  const std::string& step = path.front();
  if (value.is_array()) {
    const auto item = std::ranges::find_if(value, [&](const Json& each) { return item_name(schema, each) == step; });
    if (item == value.end()) return;
    // An item that stays keeps the fields that identify it.
    const bool is_key =
        path.size() == 2 && std::ranges::count(strings_at(schema, "x-kubernetes-list-map-keys"), path[1].substr(2)) > 0;
    if (path.size() == 1) {
      value.erase(item);
    } else if (!is_key) {
      erase_field(at(schema, "items"), *item, path.subspan(1));
    }
  } else if (const std::string key = step.substr(2); value.contains(key)) {
    if (path.size() == 1) {
      value.erase(key);
    } else {
      erase_field(api::member_schema(schema, key), value[key], path.subspan(1));
    }
  }
}

std::string show(const Path& path) {
  std::string text;
  for (const std::string& step : path) {
    text += step.starts_with("f:") ? '.' + step.substr(2) : '[' + step.substr(2) + ']';
  }
  return text;
}

}  // namespace

ManagedFields::ManagedFields(const Json& schema, const Json& live) : schema_(schema), live_(live) {
  for (const Json& stored : list_at(live, "metadata.managedFields")) {
    Entry& entry =
        entry_of({text_at(stored, "manager"), text_at(stored, "operation") == "Apply", text_at(stored, "subresource")});
    Path path;
    read_fields(at(stored, "fieldsV1"), path, entry.fields);
    entry.stored = stored;
  }
}

Result<Json> ManagedFields::apply(const FieldManager& writer, const Json& wanted, bool force) {
  const std::set<Path> changed = changed_by(wanted);
  if (!force) TRY(check_conflicts(writer, changed));
  for (Entry& other : entries_) std::erase_if(other.fields, [&](const Path& path) { return changed.contains(path); });
  Entry& own = entry_of(writer);
  const std::set<Path> earlier = std::exchange(own.fields, {});
  for (const auto& [path, value] : leaves_of(schema_, wanted)) own.fields.insert(path);
  own.changed_values = !changed.empty();

  Json merged = merge_in_order(schema_, live_, wanted);
  for (const Path& path : earlier) {
    // The largest enclosing part that no one has a field in goes, and the defaults inside it with it.
    Path prefix;
    for (const std::string& step : path) {
      prefix.push_back(step);
      if (!can_be_owned(prefix) || is_owned(prefix)) continue;
      erase_field(schema_, merged, prefix);
      break;
    }
  }
  return merged;
}

void ManagedFields::update(const FieldManager& writer, const Json& updated) {
  const std::set<Path> changed = changed_by(updated);
  for (Entry& other : entries_) std::erase_if(other.fields, [&](const Path& path) { return changed.contains(path); });
  Entry& own = entry_of(writer);
  own.fields.insert(changed.begin(), changed.end());
  own.changed_values = !changed.empty();
}

void ManagedFields::write(Json& object, WallTime now) const {
  const Leaves present = leaves_of(schema_, object);
  Json list;
  for (const Entry& entry : entries_) {
    std::set<Path> fields = entry.fields;
    std::erase_if(fields, [&](const Path& path) {
      const auto next = present.lower_bound(path);
      return next == present.end() || !begins_with(next->first, path);
    });
    if (fields.empty()) continue;
    Json stored{{"manager", entry.writer.manager},
                {"operation", entry.writer.applies ? "Apply" : "Update"},
                {"apiVersion", object["apiVersion"]},
                {"fieldsType", "FieldsV1"}};
    for (const Path& path : fields) add_field(stored["fieldsV1"], path, fields);
    set_unless_empty(stored, "subresource", entry.writer.subresource);
    stored["time"] = entry.changed_values || entry.stored.is_null() ? format_time(now) : text_at(entry.stored, "time");
    list.push_back(std::move(stored));
  }
  set_unless_empty(object["metadata"], "managedFields", std::move(list));
}

ManagedFields::Entry& ManagedFields::entry_of(const FieldManager& writer) {
  const auto found = std::ranges::find(entries_, writer, &Entry::writer);
  return found == entries_.end() ? entries_.emplace_back(writer) : *found;
}

std::set<Path> ManagedFields::changed_by(const Json& object) const {
  const Leaves before = leaves_of(schema_, live_);
  std::set<Path> changed;
  for (const auto& [path, value] : leaves_of(schema_, object)) {
    const auto old = before.lower_bound(path);
    const bool existed = old != before.end() && begins_with(old->first, path);
    if (!existed || (value != nullptr && (old->first != path || old->second == nullptr || *old->second != *value))) {
      changed.insert(path);
    }
  }
  return changed;
}

Result<> ManagedFields::check_conflicts(const FieldManager& writer, const std::set<Path>& changed) const {
  Strings conflicts;
  for (const Entry& other : entries_) {
    for (const Path& path : changed) {
      if (other.writer != writer && other.fields.contains(path)) {
        conflicts.push_back(fmt::format("conflict with \"{}\": {}", other.writer.manager, show(path)));
      }
    }
  }
  if (conflicts.empty()) return {};
  return fail(Code::conflict, "Apply failed with {}: {}", counted(std::ssize(conflicts), "conflict"),
              join(conflicts, ", "));
}

bool ManagedFields::is_owned(const Path& prefix) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    const auto next = entry.fields.lower_bound(prefix);
    return next != entry.fields.end() && begins_with(*next, prefix);
  });
}

}  // namespace davit::standalone
