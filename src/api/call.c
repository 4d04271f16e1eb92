#include "api/call.h"

#include <string.h>

#include "backend/batch.h"
#include "base/alloc.h"

enum { LARGEST_STRUCT = 4096 }; /* beyond this, a size is taken for one that was never set */

static _Thread_local rp_error latest_error;

const char *reprise_version(void) {
    return RP_VERSION;
}

const char *reprise_error_message(void) {
    return latest_error.message;
}

void reprise_free(void *memory) {
    rp_free(memory);
}

rp_host rp_api_enter(void) {
    rp_host host;
    fegetenv(&host.floats);
    fesetenv(FE_DFL_ENV);
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    host.locale = plain ? uselocale(plain) : (locale_t)0;
    return host;
}

void rp_api_leave(const rp_host *host) {
    if (host->locale) freelocale(uselocale(host->locale));
    fesetenv(&host->floats);
}

reprise_status rp_api_result(rp_status status, const rp_error *err) {
    if (status != RP_OK) latest_error = *err;
    switch (status) {
    case RP_OK: return REPRISE_OK;
    case RP_INVALID: return REPRISE_INVALID;
    case RP_UNSUPPORTED: return REPRISE_UNSUPPORTED;
    case RP_NOT_FOUND: return REPRISE_NOT_FOUND;
    case RP_IO: return REPRISE_IO;
    case RP_NO_MEMORY: return REPRISE_NO_MEMORY;
    case RP_TOO_LONG: return REPRISE_TOO_LONG;
    case RP_BUSY: return REPRISE_BUSY;
    case RP_CANCELLED: break; /* only in an engine that was freed while in use */
    }
    return REPRISE_INVALID;
}

rp_status rp_layout_check(const rp_struct_layout *layout, size_t size, rp_error *err) {
    if (size >= layout->first_size && size <= LARGEST_STRUCT && size % sizeof(size_t) == 0) {
        return RP_OK;
    }
    return rp_fail(err, RP_INVALID, "%zu is not the size of a %s; use sizeof", size, layout->name);
}

rp_status rp_layout_write(const rp_struct_layout *layout, const void *ours, void *theirs,
                          size_t size, rp_error *err) {
    if (!theirs) return rp_fail(err, RP_INVALID, "the %s to fill in is NULL", layout->name);
    RP_TRY(rp_layout_check(layout, size, err));
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < layout->size ? size : layout->size);
    memcpy(theirs, &size, sizeof size);
    return RP_OK;
}

rp_status rp_layout_read(const rp_struct_layout *layout, const void *theirs, void *ours,
                         rp_error *err) {
    if (!theirs) return RP_OK;
    size_t size;
    memcpy(&size, theirs, sizeof size);
    RP_TRY(rp_layout_check(layout, size, err));
    for (size_t i = layout->size; i < size; i++) {
        if (((const unsigned char *)theirs)[i] == 0) continue;
        return rp_fail(err, RP_UNSUPPORTED, "the %s sets a field that reprise %s lacks",
                       layout->name, RP_VERSION);
    }
    memcpy(ours, theirs, size < layout->size ? size : layout->size);
    return RP_OK;
}

rp_status rp_check_range(const char *name, double value, double least, double most, rp_error *err) {
    if (value >= least && value <= most) return RP_OK;
    return rp_fail(err, RP_INVALID, "'%s' is %.10g, but must be from %.10g to %.10g", name, value,
                   least, most);
}

rp_status rp_check_tokens(const char *name, const int32_t *tokens, size_t count, int32_t limit,
                          rp_error *err) {
    if (count > 0 && !tokens) return rp_fail(err, RP_INVALID, "'%s' is NULL", name);
    if (count > RP_MAX_POSITION) {
        return rp_fail(err, RP_INVALID, "'%s' has %zu tokens, but may have %d", name, count,
                       RP_MAX_POSITION);
    }
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] >= 0 && tokens[i] < limit) continue;
        return rp_fail(err, RP_INVALID, "'%s[%zu]' is %d, but the model's ids are from 0 to %d",
                       name, i, tokens[i], limit - 1);
    }
    return RP_OK;
}
