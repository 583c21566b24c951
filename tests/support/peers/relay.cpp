// Passes each frame of the ring at `source` on to `address`, and outlasts its producers.
//
//   clone=1   pass on a private copy, and not the frame itself
#include "support/peers/program.hpp"

namespace cudaring::peers {
namespace {

class RelayProgram {
 public:
  explicit RelayProgram(Options& options)
      : device_(options),
        clones_(options.number("clone", false)),
        producer_({.address = options.text("address"),
                   .memory = device_.on_gpu() ? Memory::cuda : Memory::host,
                   .sync_mode = device_.sync_mode(),
                   .context = device_.context}),
        consumer_({.address = options.text("source"),
                   .delivery = Delivery::lossless,
                   .connection_timeout = forever,
                   .reconnect = Reconnect::on_loss}) {}

  int run() {
    producer_.wait_for_consumers(1);
    for (Frame frame; consumer_.next(frame) == Status::ok;) {
      if (clones_) frame = frame.clone();
      say("took sequence=", frame.sequence());
      say("passed dropped=", producer_.publish(frame) == Status::dropped);
    }
    return 0;
  }

 private:
  Device device_;
  bool clones_;
  Producer producer_;
  Consumer consumer_;
};

}  // namespace

int run_relay(int count, char** arguments) {
  return run<RelayProgram>(count, arguments);
}

}  // namespace cudaring::peers
