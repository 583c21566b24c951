#include "link/departure.hpp"

#include "base/fail.hpp"
#include "link/acceptor.hpp"

namespace cudaring::control {

void announce(const Departure& departure, EventQueue& events) {
  const auto& [peer, address, fault, was_pacing, said_goodbye] = departure;
  const std::string who = fmt::format("Consumer \"{}\" of {}", peer.name, address);
  if (!fault.empty()) {
    send_refusal(peer.socket, Error(ErrorCode::protocol,
                                    fmt::format("it threw this consumer out, as {}", fault)));
    events.warn(fmt::format("{} was thrown out: {}", who, fault), peer.name);
  } else if (was_pacing) {
    events.warn(fmt::format("{} was lossless and died. The stream goes on without it", who),
                peer.name);
  }
  if (!said_goodbye) {
    events.post({ProducerEvent::Kind::consumer_disconnected, peer.name,
                 std::string(fault.empty() ? "it died" : fault)});
  }
}

}  // namespace cudaring::control
