/* What config.h and spec.h promise, for the fuzzers. A broken promise aborts. */
#ifndef RP_TESTS_ARCH_PROMISES_H
#define RP_TESTS_ARCH_PROMISES_H

#include "arch/config.h"

void check_config(const rp_config *c);

#endif
