#pragma once

#include "cudaring/packets.hpp"

namespace cudaring::packets {

/// The options with `more` applied and checked. They have a name, and no Reconnect::automatic.
PacketConsumerOptions completed(PacketConsumerOptions options, const Fields& more);

/// The options with `more` applied and checked.
PacketProducerOptions completed(PacketProducerOptions options, const Fields& more);

/// The options that a consumer of any kind of ring has.
ConsumerOptions common_part(const PacketConsumerOptions& options);

}  // namespace cudaring::packets
