#include "cli/support/selection.hpp"

#include <algorithm>

#include "api/deployment.hpp"
#include "api/group.hpp"
#include "api/pool.hpp"
#include "cli/support/manifests.hpp"
#include "kube/selector.hpp"

namespace davit::cli {

void Selection::add_options(Command& command) {
  command.option("WHAT", words, "KIND [NAME...], or KIND/NAME...; iec is short for inferenceendpointconfigs")
      .shown_as("");
  command.option("-f,--filename", files, "The objects in a manifest, in a folder of them, or on standard input (-)")
      .shown_as("FILE");
  command.option("-l,--selector", labels, "Only objects with these labels").shown_as("KEY=VALUE");
  command.flag("-A,--all-namespaces", all_namespaces, "Look in every namespace");
  connection.add_options(command);
}

Result<std::vector<Reference>> Selection::references(const kube::Client& client) const {
  std::vector<Reference> found;
  const auto add = [&](std::string_view word, std::string_view name) -> Result<> {
    const Result<std::vector<const api::Kind*>> kinds = api::parse_kind(word);
    if (!kinds) return fail({Code::misuse, kinds.error().message, kinds.error().next_step});
    const bool everywhere = !kinds->front()->namespaced || (all_namespaces && name.empty());
    const ObjectKey key{everywhere ? "" : client.default_namespace(), std::string(name)};
    // Of several kinds with one name, those are meant that the server has, or that have such an object.
    const size_t before = found.size();
    for (const api::Kind* kind : kinds->size() > 1 ? *kinds : std::vector<const api::Kind*>()) {
      const bool is_meant = name.empty() ? client.locate(kind->group, kind->name).has_value()
                                         : client.get(resource_of(client, *kind), key).has_value();
      if (is_meant) found.push_back({kind, key});
    }
    if (found.size() == before) found.push_back({kinds->front(), key});
    return {};
  };
  // An unset shell variable must not come to mean every object.
  if (std::ranges::any_of(words, &std::string::empty)) {
    return fail(Code::misuse, "an argument is empty").next_step("give a kind or a name");
  }
  if (!files.empty()) {
    if (!words.empty()) return fail(Code::misuse, "give either -f or names, and not both");
    const std::vector<api::Manifest> manifests = TRY(read_manifests_to_act_on(files));
    for (const api::Manifest& manifest : manifests) {
      ObjectKey key = TRY(key_for(manifest, connection.ns, client.default_namespace()));
      found.push_back({manifest.kind, std::move(key)});
    }
  } else if (words.empty() || words.front().contains('/')) {
    for (const std::string& word : words) {
      if (cut(word, '/').second.empty()) {
        return fail(Code::misuse, "\"{}\" lacks a kind or a name", word).next_step("write KIND/NAME");
      }
      TRY(add(cut(word, '/').first, cut(word, '/').second));
    }
    if (words.empty()) TRY(add("iec", ""));
  } else {
    for (const std::string_view kind :
         split(words.front() == "all" ? "iec,deployments,pods,services" : std::string_view(words.front()), ',')) {
      for (size_t i = 1; i < std::max<size_t>(words.size(), 2); ++i) TRY(add(kind, i < words.size() ? words[i] : ""));
    }
  }
  return found;
}

Result<std::vector<Selected>> Selection::fetch(const kube::Client& client) const {
  std::vector<Selected> selected;
  const std::vector<Reference> wanted = TRY(references(client));
  for (const Reference& reference : wanted) {
    const auto keep = [&](Json object) {
      object["metadata"].erase("managedFields");
      selected.push_back({reference.kind, std::move(object)});
    };
    if (reference.key.name.empty()) {
      TRY(client.list(resource_of(client, *reference.kind), {.ns = reference.key.ns, .labels = labels}, keep));
      continue;
    }
    Result<Json> object = client.get(resource_of(client, *reference.kind), reference.key);
    if (!failed_with(object, Code::not_found)) {
      keep(TRY(std::move(object)));
    } else if (!ignore_missing) {
      Strings names;
      std::ignore = client.list(resource_of(client, *reference.kind), {reference.key.ns},
                                [&](const Json& other) { names.push_back(name_of(other)); });
      const std::string guess = did_you_mean(reference.key.name, names);
      return fail(object.error())
          .next_step("{}", guess.empty()
                               ? fmt::format("`davit get {} -A` lists those there are", reference.kind->plural)
                               : guess);
    }
  }
  return selected;
}

Result<> Selection::require_names(const kube::Client& client, bool all) const {
  if (!files.empty() || (!words.empty() && (all || !labels.empty()))) return {};
  if (!TRY(references(client)).front().key.name.empty()) return {};
  return fail(Code::misuse, "no object was named").next_step("give KIND NAME, -f FILE, or KIND with -l or --all");
}

Result<ObjectKey> key_for(const api::Manifest& manifest, const std::string& given, const std::string& fallback) {
  const std::string& own = namespace_of(manifest.object);
  if (!manifest.kind->namespaced) return ObjectKey{.name = name_of(manifest.object)};
  if (own.empty() || given.empty() || own == given) {
    return ObjectKey{own.empty() ? fallback : own, name_of(manifest.object)};
  }
  return fail(Code::invalid, "{}: metadata.namespace is {}, but -n says {}", manifest.origin, own, given)
      .next_step("remove one of them");
}

Result<std::vector<Json>> pods_of(const kube::Client& client, const Selected& owner) {
  std::string labels = text_at(owner.object, "status.selector");
  if (owner.kind->name == "Deployment") {
    labels = kube::format_selector(api::Deployment::read(owner.object).spec.selector);
  }
  if (owner.kind->name == "InferencePool") {
    labels = kube::format_labels(api::InferencePool::read(owner.object).selector);
  }
  if (owner.kind->name == "Instance") labels = "app.kubernetes.io/part-of=" + uid_of(owner.object);
  if (labels.empty()) return {};
  std::vector<Json> pods = TRY(client.list(kube::pods, {.ns = namespace_of(owner.object), .labels = labels}));
  std::ranges::sort(pods, api::is_older, api::ObjectMeta::read);
  return pods;
}

Result<std::vector<Json>> workers_of(const kube::Client& client, const api::ObjectMeta& leader) {
  if (api::group_size_of(leader) == 1 || api::is_group_worker(leader)) return {};
  const std::string labels = fmt::format("{}={},{}!=0", api::group_label, leader.uid, api::group_rank_label);
  std::vector<Json> workers = TRY(client.list(kube::pods, {.ns = leader.key.ns, .labels = labels}));
  std::ranges::sort(workers, {},
                    [](const Json& pod) { return parse_number<int>(label_of(pod, api::group_rank_label)); });
  return workers;
}

}  // namespace davit::cli
