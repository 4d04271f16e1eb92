#include "kernel/tables.h"

#if defined(__x86_64__)
#include <immintrin.h>

#include "kernel/x86/amx_tiles.h"
#include "kernel/x86/avx512.h"

#include "kernel/x86/amx.h"
#endif
