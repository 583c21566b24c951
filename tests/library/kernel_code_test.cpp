// Which form of a kernel a GPU is given.
#include "cuda/kernel_code.hpp"

#include "library/rig.hpp"

namespace cudaring::test {

TEST_CASE("a GPU gets the machine code of its generation, and otherwise the PTX") {
  const cuda::MachineCode compiled[] = {{60, "pascal"}, {75, "turing"}, {80, "ampere"}};
  const cuda::KernelCode code{compiled, "ptx", "12.0"};
  const std::pair<int, std::string> expected[] = {{60, "pascal"}, {61, "pascal"}, {70, "ptx"},
                                                  {75, "turing"}, {89, "ampere"}, {90, "ptx"},
                                                  {120, "ptx"}};
  for (const auto& [architecture, image] : expected) CHECK(code.image_for(architecture) == image);
}

}  // namespace cudaring::test
