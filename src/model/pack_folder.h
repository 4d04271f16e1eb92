/* model/pack_folder.h: the packed weights that a folder holds, for listing and removing them. */
#ifndef RP_MODEL_PACK_FOLDER_H
#define RP_MODEL_PACK_FOLDER_H

#include <stdint.h>

#include "base/file.h"

typedef enum {
    RP_PACK_CURRENT, /* as far as can be told without loading its model */
    RP_PACK_BEING_MADE,
    /* The rest are stale: no start of this version will use them. */
    RP_PACK_UNFINISHED,
    RP_PACK_OTHER_VERSION,
    RP_PACK_MODEL_GONE,
    RP_PACK_MODEL_CHANGED,
} rp_pack_state;

/* A pack with its lock and its half-written successor, or whichever of them there are. */
typedef struct {
    char name[64];      /* without an ending */
    const char *format; /* within `name` */
    rp_path source;     /* the checkpoint's first file; empty if that is not known */
    uint64_t bytes;
    rp_pack_state state;
} rp_pack_entry;

typedef void rp_pack_visitor(void *context, const rp_pack_entry *entry, bool *remove);

/* Visits them in the order of their names, and removes those that the visitor marks, unless they
 * are being made. Files with other names are left alone. A missing folder holds none. */
rp_status rp_pack_folder_visit(const char *folder, rp_pack_visitor *visit, void *context,
                               rp_error *err);

#endif
