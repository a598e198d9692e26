#include "weights/pull.hpp"

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/quantity.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "cli/support/progress_display.hpp"
#include "weights/choice.hpp"
#include "weights/formats.hpp"
#include "weights/record.hpp"

namespace davit::cli {
namespace {

struct Pull {
  std::string uri;
  std::string destination;
  std::string store;
  size_t streams = weights::DownloadOptions().streams;
  weights::WeightFilter weight_filter;
  Strings local_copies;

  [[nodiscard]] weights::DownloadOptions options_for(ProgressDisplay& display) const {
    return {streams, std::bind_front(&ProgressDisplay::show, &display)};
  }

  // The first of `local_copies` that makes the pull needless. Empty if there is none.
  [[nodiscard]] Result<std::string> find_local_copy(const weights::Source& source) const {
    Strings folders = local_copies;
    // A pull keeps its own folder up to date, and mends it.
    std::erase_if(folders, [&](const std::string& folder) {
      return !weights::may_hold_model(folder) ||
             (folder == destination && path_exists(fs::path(folder) / weights::record_name));
    });
    if (folders.empty()) return "";
    ProgressDisplay display;
    Result<weights::Listing> listed = weights::list_with_retries(source, options_for(display));
    if (failed_with(listed, Code::unavailable)) {
      log::warning("{}; {} cannot be compared with it", listed.error().message, folders.front());
      return folders.front();
    }
    weights::Listing listing = TRY(std::move(listed));
    if (source.offers_choice()) listing = weights::choose_weights(listing, weight_filter);
    const auto found = std::ranges::find_if(folders, std::bind_front(weights::has_copy_of, std::cref(listing)));
    return found == folders.end() ? "" : *found;
  }

  [[nodiscard]] Result<weights::Listing> fetch(const weights::Source& source) const {
    ProgressDisplay display;
    return weights::pull(source, {.uri = uri,
                                  .destination = destination,
                                  .store = store,
                                  .download = options_for(display),
                                  .weight_filter = weight_filter});
  }

  [[nodiscard]] Result<> run() const {
    const Result<std::unique_ptr<weights::Source>> source = weights::open_source(uri, current_environment());
    if (!source) return fail({Code::misuse, source.error().message, source.error().next_step});
    const std::string name = weights::without_secrets(uri);
    if (const std::string folder = TRY(find_local_copy(**source)); !folder.empty()) {
      print_line(fmt::format("{}: not fetched, because {} has its files", name, folder));
      return {};
    }
    const weights::Listing listing = TRY(fetch(**source));
    print_line(fmt::format("{}: {} ({}){} in {}", name, counted(std::ssize(listing.files), "file"),
                           format_bytes(listing.bytes()),
                           listing.commit().empty() ? "" : " at commit " + listing.commit(), destination));
    if (!listing.left_out.empty()) {
      print_line(weights::describe_left_out(listing));
      print_line("to take them too, give --all-files, or annotate the endpoint with davit.dev/all-files: \"true\"");
    }
    return {};
  }
};

}  // namespace

void add_pull(Command& davit) {
  Command command = davit.add("pull", "Fetch and verify a model",
                              "davit pull hf://HuggingFaceTB/SmolLM2-135M-Instruct/*.json --to ./smollm");
  auto& pull = command.runs<Pull>();
  command
      .option("URI", pull.uri,
              "hf://OWNER/MODEL[:REVISION][/PATH], s3:// or gs://BUCKET/PATH, an http(s) URL, or file://PATH")
      .shown_as("")
      .required();
  command.option("--to", pull.destination, "The folder that will hold its files").shown_as("DIR").required();
  command.option("--store", pull.store, "Keep the files here too, for other pulls to share").shown_as("DIR");
  command.number("--streams", pull.streams, 1, 128, "How many requests run at once");
  command.option("--unless-in", pull.local_copies, "Fetch nothing if this folder has the model's files")
      .shown_as("DIR");
  command.heading("Which of a hub repository's weights");
  command.flag("--all-files", pull.weight_filter.all_files, "Every file, in place of one set of weights");
  command.option("--format", pull.weight_filter.formats, "The weights of this format; may be repeated")
      .one_of(weights::format_names());
  command.option("--include", pull.weight_filter.included, "This file, folder or glob too; may be repeated")
      .shown_as("PATH");
}

}  // namespace davit::cli
