// When a C++ program has the tensor of each picture.
//
//   tensor-times FOLDER DEVICE SECONDS
//
// DEVICE is a GPU's index, or -1 for host memory. After a warm-up it prints, for each picture, its
// sequence number, when it was published, and when its tensor was done.
#include <fmt/format.h>

#include <array>
#include <vector>

#include "base/deadline.hpp"
#include "cuda/handles.hpp"
#include "cudaring/batcher.hpp"

using namespace cudaring;

int main(int count, char** words) {
  if (count != 4) return 2;
  BatcherOptions options;
  options.folder = words[1];
  options.device = std::stoi(words[2]);
  const bool on_gpu = *options.device >= 0;
  options.tensor.width = options.tensor.height = 640;
  options.tensor.dtype = on_gpu ? DataType::float16 : DataType::uint8;
  options.wait = Timeout(0);
  const Timeout length(int64_t(std::stod(words[3]) * 1e9));

  Batcher batcher(options);
  Batch batch;
  if (batcher.next(batch) != Status::ok) return 1;
  const Deadline warm(length / 4);
  const Deadline end(length / 4 + length);
  std::vector<std::array<int64_t, 3>> times;
  while (!end.passed() && batcher.next(batch) == Status::ok) {
    const Frame& frame = *batch.frames().front();
    if (on_gpu) {
      const cuda::Scope scope(frame.context());
      (void)batch.tensor().read_on();
      CUDA_CALL(cuStreamSynchronize, nullptr);
    }
    if (warm.passed())
      times.push_back({int64_t(frame.sequence()), frame.publish_time_ns(), now_ns()});
  }
  for (const auto& [sequence, published_ns, done_ns] : times)
    fmt::print("{} {} {}\n", sequence, published_ns, done_ns);
}
