#include "engines/output.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "base/text.hpp"

namespace davit::engines {
namespace {

// An error that this many ordinary lines follow is one that the engine survived.
constexpr size_t lines_of_recovery = 30;
constexpr size_t max_continuation_lines = 8;
constexpr size_t max_cause_bytes = 800;

enum class LineKind : std::uint8_t {
  ordinary,
  // A warning, a stack frame, or another line that belongs to an error without stating it.
  detail,
  error,
  // One process reports that another is gone, which is all there is to know when that one was killed.
  death,
  // An error that only follows from an earlier one.
  consequence,
};

struct Line {
  std::string process;
  std::string level;
  std::string text;
  LineKind kind = LineKind::ordinary;
};

LineKind kind_of(const Line& line) {
  static const RE2 death(R"((?i)\b(died|exited|terminated) unexpectedly|crashed with exit code)");
  static const RE2 consequence(
      R"(EngineDeadError|EngineGenerateError|root cause|initialization failed|Executor failed|^RuntimeError: cancelled|)"
      R"(Received sigquit|scheduler (is dead|died)|^EOFError|failed to load model|exiting due to)");
  static const RE2 error(
      R"(^([\w.]*(Error|Exception)|what\(\)|davit): |(?i:^([\w .-]+: +){0,3}(fatal )?error\b[\w "'-]*: ))");
  static const RE2 detail(
      R"(^(Traceback|During handling|The above exception|Exception ignored|Process \S+:$|\[?[WE]\d{4} )|Warning: )");
  if (line.level.starts_with('I') || line.level.starts_with('D')) return LineKind::ordinary;
  if (line.text.empty() || line.text.front() == ' ') return LineKind::detail;
  if (RE2::PartialMatch(line.text, death)) return LineKind::death;
  if (line.level.starts_with('W')) return LineKind::detail;
  if (RE2::PartialMatch(line.text, consequence)) return LineKind::consequence;
  // llama.cpp marks each error so, and has no stack traces.
  if (line.level == "E" || RE2::PartialMatch(line.text, error)) return LineKind::error;
  return line.level.empty() && !RE2::PartialMatch(line.text, detail) ? LineKind::ordinary : LineKind::detail;
}

Line parse_line(std::string_view raw) {
  static const RE2 colour(R"(\x1b\[[\d;]*[a-zA-Z])");
  static const RE2 prefixes(
      R"(^(?:\((\w+) pid=\d+\) ?)*(?:\[rank\d+\]: ?)?(?:)"
      // Those of vLLM, Uvicorn, SGLang and llama.cpp.
      R"(([A-Z]+) \d\d-\d\d [\d:.]+ \[[^\]]*\] ?|(INFO|WARNING|ERROR): +|\[\d{4}-[^\]]*\] |\d+(?:\.\d+){3} ([A-Z]) )?)");
  // A progress bar redraws itself within one line.
  while (raw.ends_with('\r')) raw.remove_suffix(1);
  Line line{.text = std::string(raw.substr(raw.rfind('\r') + 1))};
  RE2::GlobalReplace(&line.text, colour, "");
  re2::StringPiece rest(line.text);
  std::string uvicorn_level;
  std::string llama_level;
  RE2::Consume(&rest, prefixes, &line.process, &line.level, &uvicorn_level, &llama_level);
  line.level += uvicorn_level + llama_level;
  line.text.erase(0, line.text.size() - rest.size());
  line.kind = kind_of(line);
  return line;
}

std::vector<Line> parse_log(std::string_view log) {
  const std::vector<std::string_view> all = split(log, '\n');
  std::vector<Line> lines;
  for (const std::string_view raw : std::span(all).last(std::min(all.size(), useful_log_lines))) {
    lines.push_back(parse_line(raw));
  }
  return lines;
}

// A server whose engine has died may refuse any number of requests, and still answers the gateway's frequent polls.
bool shows_recovery(const Line& line) {
  static const RE2 needs_no_engine(R"(HTTP/1\.1" 5|"GET /(metrics|v1/models) )");
  return line.kind == LineKind::ordinary && !RE2::PartialMatch(line.text, needs_no_engine);
}

// The lines since the engine last went on as usual.
std::span<const Line> final_lines(std::span<const Line> lines) {
  size_t start = lines.size();
  for (size_t ordinary = 0; start > 0 && ordinary < lines_of_recovery; --start) {
    const Line& line = lines[start - 1];
    if (line.text.starts_with("Application startup complete")) break;
    if (shows_recovery(line)) ++ordinary;
    if (line.kind >= LineKind::death) ordinary = 0;
  }
  return lines.subspan(start);
}

// Pydantic, which checks both engines' settings, gives only a count on the first line.
std::string quote(std::span<const Line> lines) {
  static const RE2 pydantic_notes(R"(^pydantic[\w.]*\.|\s*\[type=.*|^For further information visit.*)");
  const Line& first = lines.front();
  std::string text = first.text;
  const bool goes_on = text.contains("validation error") || trim(text).ends_with(':');
  RE2::GlobalReplace(&text, pydantic_notes, "");
  for (const Line& line : lines.subspan(1) | std::views::take(goes_on ? max_continuation_lines : 0)) {
    if (line.process != first.process || line.level != first.level || line.kind > LineKind::detail) break;
    std::string more(trim(line.text));
    RE2::GlobalReplace(&more, pydantic_notes, "");
    if (more.empty()) continue;
    text += (trim(text).ends_with(':') ? " " : ": ") + more;
  }
  return shorten(trim(text), max_cause_bytes);
}

}  // namespace

std::string root_cause(std::string_view log) {
  const std::vector<Line> all = parse_log(log);
  const std::span<const Line> lines = final_lines(all);
  const auto aftermath = std::ranges::find_if(lines, [](const Line& line) { return line.kind >= LineKind::death; });
  // When the failure is in another process, the API server's earlier errors are those of single requests.
  for (auto line = aftermath; line != lines.begin();) {
    --line;
    if (line->kind == LineKind::error && (aftermath == lines.end() || !line->process.starts_with("APIServer"))) {
      return quote({line, lines.end()});
    }
  }
  const auto death = std::ranges::find(lines, LineKind::death, &Line::kind);
  return aftermath == lines.end() ? "" : quote({death == lines.end() ? aftermath : death, lines.end()});
}

std::string last_activity(std::string_view log) {
  std::string activity;
  for (const Line& line : parse_log(log)) {
    // vLLM's banner, and the text of an error, are no news.
    const bool is_words = !line.text.empty() && std::isalpha(static_cast<unsigned char>(line.text.front())) != 0;
    if (line.kind == LineKind::ordinary && is_words) activity = line.text;
  }
  return activity;
}

}  // namespace davit::engines
