#include "http/event_loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <thread>

namespace davit::http {

namespace asio = boost::asio;

struct EventLoop::State {
  // Other threads only post, so the reactor needs no locks.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  asio::posix::stream_descriptor listener{context};
  asio::steady_timer pause{context};
  std::function<void(Descriptor)> accepted;
  std::jthread thread{[this] { context.run(); }};

  void accept_all() {
    if (!listener.is_open()) return;
    while (Descriptor socket = accept_from(listener.native_handle())) accepted(std::move(socket));
    const auto again = [this](const boost::system::error_code& /*error*/) { accept_all(); };
    if (errno == EAGAIN) {
      listener.async_wait(asio::posix::descriptor_base::wait_read, again);
    } else {
      // Out of descriptors, the listener stays readable, and waiting on it would spin.
      pause.expires_after(20ms);
      pause.async_wait(again);
    }
  }
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}

EventLoop::~EventLoop() {
  stop_accepting();
  post([state = state_.get()] { state->keep_running.reset(); });
  state_->thread.join();
}

void EventLoop::post(std::move_only_function<void()> work) { asio::post(state_->context, std::move(work)); }

void EventLoop::accept(Listener listener, std::function<void(Descriptor)> accepted) {
  post([this, socket = std::move(listener.socket), callback = std::move(accepted)]() mutable {
    state_->accepted = std::move(callback);
    state_->listener.assign(socket.release());
    state_->accept_all();
  });
}

void EventLoop::stop_accepting() {
  post([this] { state_->listener.close(); });
}

asio::io_context& EventLoop::context() { return state_->context; }

}  // namespace davit::http
