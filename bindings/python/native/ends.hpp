// The two ends of a ring of any kind, and the calls that every kind has.
#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include "bindings.hpp"

namespace cudaring::python {

/// Keeps a producer that the program never closed until the process exits, since only then is it
/// known whether the program failed. Consumers see an end after status 0, and else a loss.
template <class AnyProducer>
void end_with_exit_status(std::shared_ptr<AnyProducer> producer) {
  using Kept = std::shared_ptr<AnyProducer>;
  // Exit handlers run newest first, so this one runs before the CUDA driver shuts down.
  on_exit(
      [](int status, void* data) noexcept {
        const std::unique_ptr<Kept> kept(static_cast<Kept*>(data));
        status == 0 ? (*kept)->close()
                    : (*kept)->abort("its program exited with status " + std::to_string(status));
      },
      new Kept(std::move(producer)));
}

/// `End` is Consumer or PacketConsumer, and `Options` its options.
template <class End, class Options>
struct BoundConsumer {
  BoundConsumer(const nb::bytes& address, const nb::dict& options) {
    const auto post = [this](const ConsumerEvent& event) {
      inbox.post(event.kind == ConsumerEvent::Kind::lost || !event.unfinished.empty(),
                 event.message);
    };
    consumer.emplace(Options{.address = to_text(address), .on_event = post}, from_dict(options));
  }
  BoundConsumer(const BoundConsumer&) = delete;
  BoundConsumer& operator=(const BoundConsumer&) = delete;
  ~BoundConsumer() {
    const WithoutGil unlocked;
    consumer.reset();
  }

  static nb::class_<BoundConsumer> bind(nb::module_& module, const char* name) {
    using Unlocked = nb::call_guard<WithoutGil>;
    return nb::class_<BoundConsumer>(module, name)
        .def(nb::init<const nb::bytes&, const nb::dict&>())
        .def("stats", [](const BoundConsumer& self) { return to_dict(self.consumer->all_stats()); })
        .def("messages", [](BoundConsumer& self) { return self.inbox.take(); })
        .def("fd", [](BoundConsumer& self) { return self.consumer->fd(); })
        .def(
            "leave", [](BoundConsumer& self) { self.consumer->leave(); }, Unlocked())
        .def("close", [](BoundConsumer& self) { self.consumer->close(); }, Unlocked());
  }

  Inbox inbox;
  std::optional<End> consumer;
};

/// Gives the Fields that `query` returns, which it calls without the GIL.
template <class Query>
nb::dict stats_from(const Query& query) {
  Fields stats;
  {
    const WithoutGil unlocked;
    stats = query();
  }
  return to_dict(stats);
}

/// A producer's `on_event`, which passes its warnings on to Python's log.
inline auto warnings_to(std::shared_ptr<Inbox> inbox) {
  return [inbox = std::move(inbox)](const ProducerEvent& event) {
    if (event.kind >= ProducerEvent::Kind::warning) inbox->post(true, event.message);
  };
}

/// Binds the calls that end a producer of any kind. `Bound` has a `producer` and an `inbox`.
template <class Bound>
nb::class_<Bound> bind_stopping(nb::module_& module, const char* name) {
  using Unlocked = nb::call_guard<WithoutGil>;
  const auto abort = [](Bound& self, const std::string& why) { self.producer->abort(why); };
  return nb::class_<Bound>(module, name)
      .def("end_with_exit_status", [](Bound& self) { end_with_exit_status(self.producer); })
      .def("messages", [](Bound& self) { return self.inbox->take(); })
      .def(
          "close", [](Bound& self) { self.producer->close(); }, Unlocked())
      .def("abort", abort, Unlocked());
}

/// `End` is Producer or PacketProducer, and `Options` its options.
template <class End, class Options>
struct BoundProducer {
  BoundProducer(const nb::bytes& address, const nb::dict& named) {
    const Fields more = from_dict(named);
    Options options{.address = to_text(address), .on_event = warnings_to(inbox)};
    const WithoutGil unlocked;
    producer = std::make_shared<End>(std::move(options), more);
  }
  BoundProducer(const BoundProducer&) = delete;
  BoundProducer& operator=(const BoundProducer&) = delete;
  ~BoundProducer() {
    const WithoutGil unlocked;
    producer.reset();
  }

  static nb::class_<BoundProducer> bind(nb::module_& module, const char* name) {
    using Unlocked = nb::call_guard<WithoutGil>;
    const auto wait_for_consumers = [](BoundProducer& self, uint32_t count, int64_t timeout_ns) {
      return static_cast<int>(self.producer->wait_for_consumers(count, Timeout(timeout_ns)));
    };
    const auto finish = [](BoundProducer& self, int64_t timeout_ns) {
      return static_cast<int>(self.producer->finish(Timeout(timeout_ns)));
    };
    const auto report_source = [](BoundProducer& self, const std::string& state,
                                  const std::string& error) {
      self.producer->report_source(state, error);
    };
    const auto stats = [](const BoundProducer& self) {
      return stats_from([&] { return self.producer->all_stats(); });
    };
    return bind_stopping<BoundProducer>(module, name)
        .def(nb::init<const nb::bytes&, const nb::dict&>())
        .def("stats", stats)
        .def("wait_for_consumers", wait_for_consumers, Unlocked())
        .def("report_source", report_source, Unlocked())
        .def("finish", finish, Unlocked());
  }

  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  std::shared_ptr<End> producer;
};

}  // namespace cudaring::python
