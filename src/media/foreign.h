/* media/foreign.h: the refusal of a file that is no picture or recording that we read. */
#ifndef RP_MEDIA_FOREIGN_H
#define RP_MEDIA_FOREIGN_H

#include "base/error.h"
#include "media/bytes.h"

/* Always fails, and names the file's format if it is a well-known one. */
rp_status rp_media_refuse(rp_bytes file, rp_error *err);

/* Such as "an AIFF recording", or NULL if it has no signature of such a format. */
const char *rp_media_name_foreign(rp_bytes file);

/* Two members for a table of formats: the reader, or NULL if CMake's option REPRISE_<part> has left
 * it out of this build; and that option's name. */
#define RP_READER(part, read) RP_WITH_##part ? (read) : NULL, "REPRISE_" #part

#define rp_media_left_out(err, option)                                                             \
    rp_fail(err, RP_UNSUPPORTED,                                                                   \
            "this build of reprise does not read the file's format; build it with -D%s=ON",        \
            option)

#endif
