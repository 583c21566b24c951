// Options and frame descriptions by name. A new option gets a row in options.cpp, and a member in a
// struct here that derives from the released one, as RingReport does in stats.hpp.
#pragma once

#include "cudaring/consumer.hpp"
#include "cudaring/producer.hpp"
#include "frames/entries.hpp"

namespace cudaring::ring {

/// ConsumerOptions, and what that frozen struct lacks.
struct ConsumerSettings : ConsumerOptions {
  Join join = Join::next;
};

/// The options with `more` applied and checked. They have a name, and no Reconnect::automatic.
ConsumerSettings completed(ConsumerOptions given, const Fields& more);

/// The options with `more` applied and checked.
ProducerOptions completed(ProducerOptions options, const Fields& more);

/// Throws unless that is a socket's mode.
void check_permissions(uint32_t permissions);

/// The description of a frame with `more` applied. Its caps and bytes may point into `more`.
FrameInfo completed(FrameInfo info, const Fields& more);
Description completed(Description description, const Fields& more);

Fields all_fields(const FrameInfo& info);
Fields all_fields(const Description& description);

}  // namespace cudaring::ring
