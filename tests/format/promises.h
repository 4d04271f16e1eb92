/* format/promises.h: for the fuzzers. Each aborts if a value breaks what its header says. */
#ifndef RP_TESTS_FORMAT_PROMISES_H
#define RP_TESTS_FORMAT_PROMISES_H

#include "format/tensor.h"

/* The view agrees with its shape, lies in [begin, end), and can be read to its end. */
void check_tensor(const rp_tensor *tensor, const char *begin, const char *end);

#endif
