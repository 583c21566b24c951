/* The options' defaults. C, C++, Python and the elements all take theirs from here. */
#ifndef CUDARING_DEFAULTS_H
#define CUDARING_DEFAULTS_H

#include <stdint.h>

#define CUDARING_DEFAULT_ADDRESS "/tmp/gst.cuda.ipc"

#define CUDARING_DEFAULT_BUFFER_SIZE 3
#define CUDARING_DEFAULT_MAX_HELD 4
#define CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS INT64_C(5000000000)

#define CUDARING_DEFAULT_MAX_SLOTS 320
#define CUDARING_DEFAULT_ALLOW_LOSSLESS 1
#define CUDARING_DEFAULT_PERMISSIONS 0600

#endif
