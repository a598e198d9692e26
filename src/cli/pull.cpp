#include "weights/pull.hpp"

#include "base/process.hpp"
#include "base/quantity.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/progress_display.hpp"

namespace davit::cli {
namespace {

struct Pull {
  std::string uri;
  std::string destination;
  std::string store;
  size_t streams = weights::DownloadOptions().streams;

  [[nodiscard]] Result<weights::Listing> fetch() const {
    const Result<std::unique_ptr<weights::Source>> source = weights::open_source(uri, current_environment());
    if (!source) return fail({Code::misuse, source.error().message, source.error().next_step});
    ProgressDisplay display;
    return weights::pull(**source,
                         {uri, destination, store, {streams, std::bind_front(&ProgressDisplay::show, &display)}});
  }

  [[nodiscard]] Result<> run() const {
    const weights::Listing listing = TRY(fetch());
    print_line(fmt::format("{}: {} ({}){} in {}", weights::without_secrets(uri),
                           counted(std::ssize(listing.files), "file"), format_bytes(listing.bytes()),
                           listing.commit().empty() ? "" : " at commit " + listing.commit(), destination));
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
}

}  // namespace davit::cli
