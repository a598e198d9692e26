#include "base/pattern.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/get/live_table.hpp"
#include "cli/support/json_path.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"
#include "cli/support/tables.hpp"

namespace davit::cli {
namespace {

struct Get {
  Selection selection;
  std::string format;
  bool no_headers = false;
  bool watches = false;

  [[nodiscard]] Result<> run() const {
    if (!matches_pattern(format, "^(|wide|name|json|yaml|jsonpath=.*)$")) {
      return fail(Code::misuse, "\"{}\" is not an output format", format)
          .next_step("use wide, name, json, yaml or jsonpath=PATH");
    }
    return selection.connection.with_client([this](const kube::Client& client) -> Result<> {
      if (watches) return watch(client);
      const std::vector<Selected> selected = TRY(selection.fetch(client));
      if (format.empty() || format == "wide") {
        print_tables(selected, client.default_namespace());
      } else if (format == "name") {
        for (const Selected& each : selected) print_line(display_name(*each.kind, name_of(each.object)));
      } else {
        return print_document(selected);
      }
      return {};
    });
  }

  // A table gains a line whenever one of its rows would change.
  [[nodiscard]] Result<> watch(const kube::Client& client) const {
    const std::vector<Reference> wanted = TRY(selection.references(client));
    if (wanted.size() != 1) return fail(Code::misuse, "--watch takes one kind, or one object");
    const auto& [kind, key] = wanted.front();
    const kube::Resource resource = resource_of(client, *kind);
    const kube::Query query{key.ns, selection.labels, key.name.empty() ? "" : "metadata.name=" + key.name};
    LiveTable table(*kind, {.wide = format == "wide", .with_namespace = selection.all_namespaces}, !no_headers);
    const bool is_table = format.empty() || format == "wide";
    const auto show = [&](std::vector<Json> objects, bool are_gone) {
      if (is_table) return print(table.update(objects, are_gone));
      for (Json& object : objects) {
        object["metadata"].erase("managedFields");
        if (format == "json" || format == "yaml") {
          print((format == "yaml" ? "---\n" : "") + format_object(object, format));
        } else {
          print_line(format == "name" ? display_name(*kind, name_of(object))
                                      : follow_json_path(object, cut(format, '=').second).value_or(""));
        }
      }
    };
    std::string version;
    const auto on_event = [&](std::string_view type, const Json& object) {
      version = version_of(object);
      if (type != "BOOKMARK") show(std::vector<Json>(1, object), type == "DELETED");
    };
    while (true) {
      std::vector<Json> listed;
      version = TRY(client.list(resource, query, [&](Json object) { listed.push_back(std::move(object)); }));
      show(std::move(listed), false);
      Result<> watched;
      while (watched && sleep_for(100ms, {})) {
        watched = client.watch(resource, query, std::string(version), on_event, {});
      }
      // If the server has gone, the next list says so.
      if (!failed_with(watched, Code::expired) && !watched.error().retryable()) return watched;
    }
  }

  [[nodiscard]] Result<> print_document(const std::vector<Selected>& selected) const {
    std::vector<Json> objects;
    for (const Selected& each : selected) objects.push_back(each.object);
    const Strings& words = selection.words;
    const bool names_one = objects.size() == 1 && (!selection.files.empty() || words.size() > 1 ||
                                                   (!words.empty() && words.front().contains('/')));
    const Json document = names_one ? objects.front() : list_of(std::move(objects));
    print(format.starts_with("jsonpath") ? TRY(follow_json_path(document, cut(format, '=').second))
                                         : format_object(document, format));
    return {};
  }

  void print_tables(const std::vector<Selected>& selected, const std::string& ns) const {
    if (selected.empty() && !selection.ignore_missing) {
      fmt::print(stderr, "No resources found{}.\n", selection.all_namespaces ? "" : " in the namespace " + ns);
    }
    Strings tables;
    for (auto first = selected.begin(); first != selected.end();) {
      const api::Kind& kind = *first->kind;
      std::vector<Json> objects;
      for (; first != selected.end() && first->kind == &kind; ++first) objects.push_back(first->object);
      const TableStyle style{
          .wide = format == "wide", .with_namespace = selection.all_namespaces, .with_roles = have_roles(objects)};
      std::vector<Strings> rows = rows_of(kind, std::move(objects), style);
      if (no_headers) rows.erase(rows.begin());
      tables.push_back(highlight(format_table(rows), !no_headers));
    }
    print(join(tables, "\n"));
  }
};

}  // namespace

void add_get(Command& davit) {
  Command command = davit.add("get", "List objects; by default, the endpoints", "davit get pods -l app=chat -o wide");
  auto& get = command.runs<Get>();
  get.selection.add_options(command);
  command.option("-o,--output", get.format, "wide, name, json, yaml or jsonpath=PATH").shown_as("FORMAT");
  command.flag("-w,--watch", get.watches, "Go on printing changes");
  command.flag("--no-headers", get.no_headers, "Leave out the table's heading");
  command.flag("--ignore-not-found", get.selection.ignore_missing, "Pass over names that do not exist");
}

}  // namespace davit::cli
