#pragma once

#include "base/probe.hpp"
#include "link/control_task.hpp"
#include "os/fork.hpp"

namespace cudaring::link {

/// The three parts of a producer of any kind, and the order in which they start and stop. The
/// application's threads use the `Publisher`, and share the `State` with the ControlTask.
template <class State, class Publisher>
class ProducerParts {
  const os::Address address_;  // First, so that a bad address throws before anything is built.

 public:
  template <class Options>
  explicit ProducerParts(Options options)
      : address_(options.address),
        state(std::make_shared<State>(std::move(options))),
        publisher(*state),
        control_(ControlTask<State>::start(state, address_)) {}

  /// Returns *this. Throws in a forked child, whose copy must not be used.
  ProducerParts& original() {
    fork.check_original("A producer");
    return *this;
  }

  /// With `clean`, consumers see an end. Otherwise they see a loss, and `reason` if it is given.
  void stop(bool clean, std::string_view reason = {}) noexcept {
    if (fork.is_copy()) return;
    if (stopping_.exchange(true)) return control_->join();
    never_throw([&] {
      control_->stop();
      const bool was_running = state->end.stop(
          Error(ErrorCode::closed, "The producer at " + address_.text() + " is closed"));
      publisher.close();
      if (!state->flush(clean && was_running) && !reason.empty()) {
        const auto message = encode(Failure{std::string(reason.substr(0, max_reason_bytes))});
        for (const auto& peer : state->peers()) (void)peer->socket.send(message);
      }
      probe::step("producer.closing");
      state->remove_consumers().clear();  // Hanging up is what wakes the consumers.
      state->free_memory();
    });
  }

  /// For the producer's destructor: ends the stream cleanly, or aborts it during stack unwinding.
  void stop_at_destruction() noexcept {
    std::uncaught_exceptions() > exceptions_at_start_ ? stop(false, "an exception destroyed it")
                                                      : stop(true);
  }

  const os::ForkWitness fork;
  const std::shared_ptr<State> state;
  Publisher publisher;

 private:
  const int exceptions_at_start_ = std::uncaught_exceptions();
  const std::shared_ptr<ControlTask<State>> control_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace cudaring::link
