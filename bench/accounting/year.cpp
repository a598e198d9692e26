// bench_year KUBECONFIG KEYS MODELS MODELS_EACH: stores a year of usage as a gateway would, and prints its bytes.
// Key N has the first twelve digits of the SHA-256 of N as its id. A key's requests in a day are log-normal.
#include <random>

#include "base/digest.hpp"
#include "usage/journal.hpp"

namespace {

using namespace davit;

usage::Counts draw_counts(std::mt19937& random) {
  const auto around = [&](double median) { return median * std::lognormal_distribution(0.0, 1.0)(random); };
  const double requests = 1 + around(200);
  const double prompt = requests * around(1500);
  const double seconds = requests * around(0.5);
  const auto whole = [](double count) { return static_cast<std::int64_t>(count); };
  return {whole(requests),
          whole(around(requests / 100)),
          whole(prompt),
          whole(prompt / (1 + around(1))),
          whole(requests * around(200)),
          seconds,
          seconds * 2.5 / 3600};
}

Result<size_t> store_year(const char* kubeconfig, int keys, int models, int models_each) {
  const kube::Client client(TRY(kube::load_kubeconfig(kubeconfig)));
  const auto store = usage::Store::in_secrets(client, "davit-system");
  usage::JournalWriter writer(*store);
  std::mt19937 random(1);
  size_t bytes = 0;
  for (int age = 364; age >= 0; --age) {
    usage::Segment segment{.day = usage::day_of(WallClock::now()) - std::chrono::days(age)};
    for (int key = 0; key < keys; ++key) {
      for (int each = 0; each < models_each; ++each) {
        segment.rows[{"default", fmt::format("team-{}", key % 100), sha256_hex(std::to_string(key)).substr(0, 12),
                      fmt::format("model-{}", ((key / 100) + (each * 7)) % models)}] = draw_counts(random);
      }
    }
    const usage::RecordName name{usage::day_kind, usage::format_day(segment.day)};
    writer.append(std::move(segment));
    TRY(writer.write());
    TRY(writer.merge());
    bytes += TRY(store->get(name)).size();
  }
  for (const auto& [shard, record] : TRY(store->list(usage::spending_kind))) bytes += record.size();
  return bytes;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const auto number = [&](int place) { return parse_number<int>(argv[place]).value_or(1); };
  const Result<size_t> bytes = store_year(argv[1], number(2), number(3), number(4));
  fmt::print(bytes ? stdout : stderr, "{}\n", bytes ? std::to_string(*bytes) : bytes.error().text());
  return bytes ? 0 : 1;
}
