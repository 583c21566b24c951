// The two ends of a ring of any kind, and the calls that every kind has.
#pragma once

#include "bindings.hpp"
#include "exit.hpp"

namespace cudaring::python {

/// `End` is Consumer or PacketConsumer, and `Options` its options.
template <class End, class Options>
struct ReadingEnd {
  ReadingEnd(const nb::bytes& address, const nb::dict& options) {
    const auto post = [this](const ConsumerEvent& event) {
      inbox.post(event.kind == ConsumerEvent::Kind::lost || !event.unfinished.empty(),
                 event.message);
    };
    consumer.emplace(Options{.address = to_text(address), .on_event = post}, from_dict(options));
  }
  ReadingEnd(const ReadingEnd&) = delete;
  ReadingEnd& operator=(const ReadingEnd&) = delete;
  ~ReadingEnd() {
    const WithoutGil unlocked;
    consumer.reset();
  }

  static nb::class_<ReadingEnd> bind(nb::module_& module, const char* name) {
    using Unlocked = nb::call_guard<WithoutGil>;
    return nb::class_<ReadingEnd>(module, name)
        .def(nb::init<const nb::bytes&, const nb::dict&>())
        .def("stats", [](const ReadingEnd& self) { return to_dict(self.consumer->all_stats()); })
        .def("messages", [](ReadingEnd& self) { return self.inbox.take(); })
        .def("fd", [](ReadingEnd& self) { return self.consumer->fd(); })
        .def(
            "leave", [](ReadingEnd& self) { self.consumer->leave(); }, Unlocked())
        .def("close", [](ReadingEnd& self) { self.consumer->close(); }, Unlocked());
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

/// `End` is Producer or PacketProducer, and `Options` its options.
template <class End, class Options>
struct WritingEnd {
  WritingEnd(const nb::bytes& address, const nb::dict& named) {
    const Fields more = from_dict(named);
    Options options{.address = to_text(address)};
    options.on_event = [messages = inbox](const ProducerEvent& event) {
      if (event.kind >= ProducerEvent::Kind::warning) messages->post(true, event.message);
    };
    const WithoutGil unlocked;
    producer = std::make_shared<End>(std::move(options), more);
  }
  WritingEnd(const WritingEnd&) = delete;
  WritingEnd& operator=(const WritingEnd&) = delete;
  ~WritingEnd() {
    const WithoutGil unlocked;
    producer.reset();
  }

  static nb::class_<WritingEnd> bind(nb::module_& module, const char* name) {
    using Unlocked = nb::call_guard<WithoutGil>;
    const auto wait_for_consumers = [](WritingEnd& self, uint32_t count, int64_t timeout_ns) {
      return static_cast<int>(self.producer->wait_for_consumers(count, Timeout(timeout_ns)));
    };
    const auto finish = [](WritingEnd& self, int64_t timeout_ns) {
      return static_cast<int>(self.producer->finish(Timeout(timeout_ns)));
    };
    const auto abort = [](WritingEnd& self, const std::string& why) { self.producer->abort(why); };
    const auto report_source = [](WritingEnd& self, const std::string& state,
                                  const std::string& error) {
      self.producer->report_source(state, error);
    };
    const auto stats = [](const WritingEnd& self) {
      return stats_from([&] { return self.producer->all_stats(); });
    };
    return nb::class_<WritingEnd>(module, name)
        .def(nb::init<const nb::bytes&, const nb::dict&>())
        .def("end_with_exit_status", [](WritingEnd& self) { end_with_exit_status(self.producer); })
        .def("messages", [](WritingEnd& self) { return self.inbox->take(); })
        .def("stats", stats)
        .def("wait_for_consumers", wait_for_consumers, Unlocked())
        .def("report_source", report_source, Unlocked())
        .def("finish", finish, Unlocked())
        .def(
            "close", [](WritingEnd& self) { self.producer->close(); }, Unlocked())
        .def("abort", abort, Unlocked());
  }

  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  std::shared_ptr<End> producer;
};

}  // namespace cudaring::python
