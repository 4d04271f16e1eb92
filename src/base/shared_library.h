/* base/shared_library.h: a system library that is loaded when it is first needed, so that a program
 * that never needs it starts sooner and runs without it. Any thread may call. */
#ifndef RP_BASE_SHARED_LIBRARY_H
#define RP_BASE_SHARED_LIBRARY_H

#include <stdbool.h>

#include "base/error.h"

/* The file of a library's major version, such as "libtiff.so.6". */
#ifdef __APPLE__
#define RP_LIBRARY_FILE(name, major) name "." major ".dylib"
#else
#define RP_LIBRARY_FILE(name, major) name ".so." major
#endif

/* A member of a struct, which points to the function that has the same name. */
#define RP_IMPORT_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

typedef struct {
    const char *name;
    void *pointer; /* the address of the function pointer to fill in */
} rp_import;

typedef struct {
    const char *file;
    const char *package;      /* what a user must install to get it */
    const rp_import *imports; /* from it or the libraries that it needs; ends with a NULL name */
    void (*start)(void);      /* if not NULL, runs once, before any load succeeds */
    bool is_loaded;
} rp_shared_library;

/* Once this has succeeded, the calling thread may use the imports. The library is never unloaded.
 * A failure is RP_UNSUPPORTED, and the next call tries again. */
rp_status rp_shared_library_load(rp_shared_library *library, rp_error *err);

#endif
