#include "base/quantity.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/output.hpp"
#include "standalone/wanted_models.hpp"
#include "weights/store.hpp"

namespace davit::cli {
namespace {

using Model = weights::Store::Model;

struct StoreLocation {
  std::string data_folder = default_data_folder();
  std::string store;

  void add_options(Command& command) {
    command.option("--data-dir", data_folder, "That of davit up, whose store it is").shown_as("DIR");
    command.option("--store", store, "Another store, as given to davit pull").shown_as("DIR");
  }
  [[nodiscard]] weights::Store open() const {
    return weights::Store(store.empty() ? standalone::Folders{data_folder}.models() : fs::path(store));
  }
  // A model is in use for as long as an endpoint names it, even one that has no replica.
  [[nodiscard]] Result<std::function<bool(const Model&)>> find_use() const {
    std::error_code ignored;
    const bool is_own = store.empty() || fs::equivalent(store, standalone::Folders{data_folder}.models(), ignored);
    const auto wanted = is_own ? TRY(standalone::find_wanted_models({data_folder})) : std::set<std::string>();
    return [wanted](const Model& model) {
      return model.is_in_use || std::ranges::any_of(model.uris, [&](const auto& uri) { return wanted.contains(uri); });
    };
  }
};

// Of the names that a model has, the one without a commit.
std::string name_for(const Model& model) { return *std::ranges::min_element(model.uris, {}, &std::string::size); }

bool is_named(const Model& model, const std::string& uri) { return std::ranges::count(model.uris, uri) > 0; }

struct ListModels {
  StoreLocation place;
  std::string format;

  [[nodiscard]] Result<> run() const {
    TRY(place.open().check_format());
    std::vector<Strings> rows{{"MODEL", "COMMIT", "FILES", "SIZE", "IN USE"}};
    Json entries = Json::array();
    const auto is_in_use = TRY(place.find_use());
    for (const Model& model : place.open().models()) {
      const weights::Listing& listing = model.listing;
      rows.push_back({name_for(model), listing.commit().substr(0, 12), std::to_string(listing.files.size()),
                      format_bytes(listing.bytes()), is_in_use(model) ? "yes" : "no"});
      entries.push_back({{"model", name_for(model)},
                         {"commit", listing.commit()},
                         {"files", listing.files.size()},
                         {"bytes", listing.bytes()},
                         {"inUse", is_in_use(model)}});
    }
    if (format.empty() && entries.empty()) {
      fmt::print(stderr, "No models in {}.\n", place.open().folder().native());
    } else {
      print(format.empty() ? format_table(rows) : format_object(entries, format));
    }
    return {};
  }
};

struct PruneModels {
  StoreLocation place;
  Strings uris;

  [[nodiscard]] Result<> run() const {
    const weights::Store store = place.open();
    TRY(store.check_format());
    const std::vector<Model> models = store.models();
    for (const std::string& uri : uris) {
      if (std::ranges::any_of(models, [&](const Model& model) { return is_named(model, uri); })) continue;
      return fail(Code::not_found, "{} has no model {}", store.folder().native(), uri)
          .next_step("see davit models list");
    }
    const auto is_in_use = TRY(place.find_use());
    const std::uint64_t freed = TRY(store.prune([&](const Model& model) {
      if (!uris.empty() && std::ranges::none_of(uris, [&](const auto& uri) { return is_named(model, uri); })) {
        return false;
      }
      print_line(fmt::format("{} {}", name_for(model), is_in_use(model) ? "is in use, and stays" : "removed"));
      return !is_in_use(model);
    }));
    print_line(format_bytes(freed) + " freed");
    return {};
  }
};

struct Await {
  std::string folder;
  std::string location;
  std::string inner;
  bool all_files = false;

  [[nodiscard]] std::optional<weights::Record> read_if_ready() const {
    std::optional<weights::Record> record = weights::read_if_whole(folder);
    return record && (!all_files || record->listing.left_out.empty()) ? record : std::nullopt;
  }

  [[nodiscard]] Result<> run() const {
    std::optional<weights::Record> record = read_if_ready();
    if (!record) fmt::print(stderr, "waiting for this node's copy; `davit get` on the cache shows its progress\n");
    while (!record && sleep_for(200ms, {})) {
      TRY(weights::refuse_if_newer(fs::path(folder) / weights::record_name));
      record = read_if_ready();
    }

    std::vector<weights::File> files = record.value_or(weights::Record()).listing.files;
    for (weights::File& file : files) file.remote_path = file.path;
    TRY(weights::select_files(std::move(files), location));
    if (std::error_code ignored; !fs::is_directory(fs::path(folder) / inner, ignored)) {
      return fail(Code::invalid, "{} is a file, where a folder was expected", inner)
          .next_step("name its folder instead");
    }
    return {};
  }
};

}  // namespace

void add_models(Command& davit) {
  Command models = davit.add("models", "List and prune the weights that this machine has fetched");
  Command command = models.add("list", "Show the models in the store", "davit models list -o json");
  auto& list = command.runs<ListModels>();
  command.option("-o,--output", list.format, "The format").one_of({"json", "yaml"});
  list.place.add_options(command);

  command = models.add("prune", "Remove models that nothing uses, and unfinished downloads",
                       "davit models prune hf://Qwen/Qwen3-8B");
  auto& prune = command.runs<PruneModels>();
  command.option("MODEL", prune.uris, "Only these").shown_as("");
  prune.place.add_options(command);

  command = models.add("await", "Wait until a folder holds a whole model, as pods that mount a cache do",
                       "davit models await /mnt/models --with-files model.gguf");
  auto& await = command.runs<Await>();
  command.option("DIR", await.folder, "The model's folder").shown_as("").required();
  command.flag("--all-files", await.all_files, "Wait until none of the repository's files is left out");
  command.option("--with-files", await.location, "Then fail unless this picks some of its files").shown_as("PATH");
  command.option("--with-folder", await.inner, "Then fail unless it has this folder").shown_as("PATH");
}

}  // namespace davit::cli
