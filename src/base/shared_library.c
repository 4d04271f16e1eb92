#include "base/shared_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static bool import_functions(const rp_shared_library *library) {
    void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    if (!handle) return false;
    for (const rp_import *import = library->imports; import->name; import++) {
        void *function = dlsym(handle, import->name);
        if (!function) return false;
        memcpy(import->pointer, &function, sizeof function);
    }
    return true;
}

static rp_status load(rp_shared_library *library, rp_error *err) {
    if (!import_functions(library)) {
        return rp_fail(err, RP_UNSUPPORTED, "a library is missing (%s); install %s", dlerror(),
                       library->package);
    }
    if (library->start) library->start();
    library->is_loaded = true;
    return RP_OK;
}

rp_status rp_shared_library_load(rp_shared_library *library, rp_error *err) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const rp_status status = library->is_loaded ? RP_OK : load(library, err);
    pthread_mutex_unlock(&lock);
    return status;
}
