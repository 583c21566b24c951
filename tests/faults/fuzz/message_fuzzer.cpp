// A packet from either side. What is accepted is safe to print, and survives a round trip.
#include "faults/fuzz/input.hpp"
#include "link/messages.hpp"

using namespace cudaring;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  link::Message message;
  if (!fuzz::accepted([&] { message = link::decode(std::as_bytes(std::span(data, size))); })) {
    return 0;
  }
  if (const auto* const hello = std::get_if<link::Hello>(&message)) {
    for (const uint8_t byte : hello->name) fuzz::require(byte >= 0x20 && byte != 0x7f);
  }
  // Decoding escapes all text, so this also fails if any was left unescaped.
  const std::vector<std::byte> bytes = link::encode(message);
  fuzz::require(link::encode(link::decode(bytes)) == bytes);
  return 0;
}
