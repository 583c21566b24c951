// Moves one frame. test_install.py builds it against an installed library.
#include <cstdio>
#include <cudaring/cudaring.hpp>

int main(int argc, char** argv) {
  using namespace cudaring;
  if (argc != 2) return 2;
  Producer producer({.address = argv[1], .memory = Memory::host});
  Consumer consumer({.address = argv[1]});
  producer.wait_for_consumers(1);

  const Slot slot = producer.acquire(make_layout("GRAY8", 4, 4, Memory::host)).value();
  *slot.data() = std::byte{7};
  producer.publish(slot);

  Frame frame;
  consumer.next(frame);
  std::printf("received %d\n", static_cast<int>(*frame.read_on()));
}
