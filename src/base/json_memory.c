#include "base/json_memory.h"

#include <json.h>

#include "base/alloc.h"

static void end_metering(rp_json *root, void *total) {
    (void)root;
    rp_meter_remove(*(size_t *)total);
    rp_free(total);
}

bool rp_json_meter(rp_json *root, size_t bytes) {
    size_t *total = json_object_get_userdata(root);
    if (!total) {
        total = rp_alloc(1, sizeof *total);
        if (!total) return false;
        json_object_set_userdata(root, total, end_metering);
    }
    if (!rp_meter_add(bytes)) return false;
    *total += bytes;
    return true;
}
