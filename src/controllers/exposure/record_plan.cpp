#include "controllers/exposure/record_plan.hpp"

#include <algorithm>

namespace davit::controllers::exposure {
namespace {

using aws::RecordSet;
using Sets = std::vector<RecordSet>;

// HyperPod's own, so that its records pass to Davit.
constexpr std::string_view marker_start = "\"hyperpod-inference/owner=";

std::string marker_of(const ObjectKey& owner) { return fmt::format("{}{}\"", marker_start, owner.text()); }

bool is_address(const RecordSet& set, const std::string& domain) {
  return set.name == domain && (set.type == "A" || set.type == "AAAA" || set.type == "CNAME");
}

Strings markers_in(const Sets& sets) {
  Strings markers;
  for (const RecordSet& set : sets) {
    std::ranges::copy_if(set.values, std::back_inserter(markers), [&](const std::string& value) {
      return set.type == "TXT" && value.starts_with(marker_start);
    });
  }
  return markers;
}

// Other text at the same name, such as a mail policy, stays.
Sets without_own(const ObjectKey& owner, const std::string& domain, Sets sets) {
  for (RecordSet& set : sets) {
    if (set.type == "TXT" && std::erase(set.values, marker_of(owner)) > 0) set.xml.clear();
  }
  std::erase_if(
      sets, [&](const RecordSet& set) { return is_address(set, domain) || (set.type == "TXT" && set.values.empty()); });
  return sets;
}

aws::RecordChanges difference(const Sets& before, const Sets& after) {
  const auto only_in = [](Sets these, const Sets& those) {
    std::erase_if(these, [&](const RecordSet& set) { return std::ranges::count(those, set) > 0; });
    return these;
  };
  return {only_in(before, after), only_in(after, before)};
}

}  // namespace

Result<aws::RecordChanges> plan_record(const ObjectKey& owner, const RecordSet& wanted, const Sets& present) {
  const Strings markers = markers_in(present);
  const bool has_address =
      std::ranges::any_of(present, [&](const RecordSet& set) { return is_address(set, wanted.name); });
  if (markers.empty() ? has_address : std::ranges::count(markers, marker_of(owner)) < std::ssize(markers)) {
    return fail(Code::already_exists, "{} has a record that is not this endpoint's", wanted.name)
        .next_step("remove it, or choose another domain");
  }
  if (!markers.empty() && std::ranges::count(present, wanted) > 0) return aws::RecordChanges();

  Sets after = without_own(owner, wanted.name, present);
  const std::string name = wanted.type == "CNAME" ? marker_name(wanted.name) : wanted.name;
  const auto text =
      std::ranges::find_if(after, [&](const RecordSet& set) { return set.name == name && set.type == "TXT"; });
  RecordSet& marked = text == after.end() ? after.emplace_back(name, "TXT") : *text;
  marked.values.push_back(marker_of(owner));
  marked.xml.clear();
  after.push_back(wanted);
  return difference(present, after);
}

aws::RecordChanges plan_removal(const ObjectKey& owner, const std::string& domain, const Sets& present) {
  if (std::ranges::count(markers_in(present), marker_of(owner)) == 0) return {};
  return difference(present, without_own(owner, domain, present));
}

}  // namespace davit::controllers::exposure
