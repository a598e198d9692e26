// Makes blocking calls beside the autoscaler's loop, so that one that hangs holds up neither the loop nor other calls.
// It has threads only while there are calls: a few at once, and one more whenever all of those seem stuck.
#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <thread>

#include "base/clock.hpp"

namespace davit::controllers::autoscale {

// Safe to share between threads. Its end stops and awaits the calls that have begun, and drops the rest.
class CallPool {
 public:
  static constexpr size_t max_threads = 256;
  // Calls that are likely to hang together form a group, which cannot take every thread.
  static constexpr size_t max_threads_for_group = 64;
  static constexpr size_t max_posted = 4096;

  // A call is hurried if it says so, or while its subject is among those given to `hurry`. It then goes before others.
  struct Priority {
    std::string subject;
    bool is_hurried;
  };

  // `width` calls begin without delay. `on_done` is called on a thread of the pool, once the result of a hurried call
  // can be taken.
  explicit CallPool(size_t width, std::function<void()> on_done = {});

  // `call` is given a stop token. The queue is bounded by the callers, which each await one result before the next.
  template <class Call>
  [[nodiscard]] auto start(std::string group, Call call, Priority priority = {}) {
    using Task = std::packaged_task<std::invoke_result_t<Call, std::stop_token>(std::stop_token)>;
    const auto task = std::make_shared<Task>(std::move(call));
    auto result = task->get_future();
    enqueue({std::move(group), std::move(priority), [task](const std::stop_token& stop) { (*task)(stop); }});
    return result;
  }
  // For a call that nothing depends on. It is dropped if `max_posted` calls wait.
  void post(std::string group, std::function<void()> call);
  // Replaces the subjects that are hurried. It holds for calls that are already waiting or running, too.
  void hurry(std::set<std::string> subjects);
  // Calls `on_done` if the subject is hurried, for a result that has come by another way.
  void announce(const std::string& subject);

 private:
  struct Job {
    std::string group;
    Priority priority;
    std::function<void(const std::stop_token&)> run;
  };

  void enqueue(Job job);
  void supervise(const std::stop_token& stop);
  void work(const std::stop_token& stop);
  // These want the lock.
  [[nodiscard]] bool is_hurried(const Job& job) const;
  std::list<Job>::iterator next_job();
  void run_next(std::unique_lock<std::mutex>& lock, const std::stop_token& stop);

  size_t width_;
  std::function<void()> on_done_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The hurried calls, and then the rest.
  std::list<Job> queue_;
  std::set<std::string> hurried_subjects_;
  std::map<std::string, size_t> running_by_group_;
  size_t workers_ = 0;
  std::uint64_t jobs_begun_ = 0;
  std::jthread supervisor_;
};

template <class Future>
bool has_ended(const Future& call) {
  return call.valid() && call.wait_for(0s) == std::future_status::ready;
}

// Empty while the call runs, or if there is none. Once the result is taken, there is none.
template <class Value>
std::optional<Value> take_result(std::future<Value>& call) {
  if (!has_ended(call)) return std::nullopt;
  return call.get();
}

}  // namespace davit::controllers::autoscale
