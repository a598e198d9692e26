#include "weights/pull.hpp"

#include <unistd.h>

#include "base/quantity.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace davit::cli {
namespace {

// One line that rewrites itself on a terminal. In a log, a line now and then, and ever more rarely.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_terminal_) fmt::print(stderr, "\r\x1b[K");
  }

  void show(weights::Progress progress) {
    const TimePoint now = Clock::now();
    if (!first_) first_ = {now, progress.done};
    if (!is_terminal_ && now < next_line_) return;
    next_line_ = now + pace_.next();
    const double seconds = to_seconds(now - first_->first);
    const auto fetched = static_cast<double>(progress.done - std::min(progress.done, first_->second));
    const std::string rate =
        seconds > 0 ? fmt::format(", {}/s", format_bytes(static_cast<std::uint64_t>(fetched / seconds))) : "";
    fmt::print(stderr, "{}downloading: {} of {} ({}%){}{}", is_terminal_ ? "\r" : "", format_bytes(progress.done),
               format_bytes(progress.total), progress.done * 100 / std::max<std::uint64_t>(progress.total, 1), rate,
               is_terminal_ ? "\x1b[K" : "\n");
  }

 private:
  bool is_terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::optional<std::pair<TimePoint, std::uint64_t>> first_;
  TimePoint next_line_;
  Backoff pace_{500ms, 5s};
};

struct Pull {
  std::string uri;
  std::string destination;
  std::string store;

  [[nodiscard]] Result<weights::Listing> fetch() const {
    const Result<std::unique_ptr<weights::Source>> source = weights::open_source(uri);
    if (!source) return fail({Code::misuse, source.error().message, source.error().next_step});
    ProgressLine line;
    return weights::pull(**source, {uri, destination, store, std::bind_front(&ProgressLine::show, &line)});
  }

  [[nodiscard]] Result<> run() const {
    const weights::Listing listing = TRY(fetch());
    print_line(fmt::format("{}: {} ({}){} in {}", uri, counted(std::ssize(listing.files), "file"),
                           format_bytes(listing.bytes()),
                           listing.revision.empty() ? "" : " at commit " + listing.revision, destination));
    return {};
  }
};

}  // namespace

void add_pull(Command& davit) {
  Command command = davit.add("pull", "Fetch and verify a model",
                              "davit pull hf://HuggingFaceTB/SmolLM2-135M-Instruct/*.json --to ./smollm");
  auto& pull = command.runs<Pull>();
  command
      .option(
          "URI", pull.uri,
          "hf://OWNER/MODEL[:REVISION][/PATH], s3://BUCKET/PATH or file://FOLDER; PATH is a file, a folder or a glob")
      .shown_as("")
      .required();
  command.option("--to", pull.destination, "The folder that will hold its files").shown_as("DIR").required();
  command.option("--store", pull.store, "Keep the files here too, for other pulls to share").shown_as("DIR");
}

}  // namespace davit::cli
