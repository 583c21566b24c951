// The whole C++ API.
#pragma once

#include "cudaring/batcher.hpp"   // IWYU pragma: export
#include "cudaring/consumer.hpp"  // IWYU pragma: export
#include "cudaring/fields.hpp"    // IWYU pragma: export
#include "cudaring/gpu.hpp"       // IWYU pragma: export
#include "cudaring/packets.hpp"   // IWYU pragma: export
#include "cudaring/producer.hpp"  // IWYU pragma: export
#include "cudaring/regions.hpp"   // IWYU pragma: export
#include "cudaring/results.hpp"   // IWYU pragma: export
#include "cudaring/tensor.hpp"    // IWYU pragma: export
