#include "service/media_part.h"

#include <string.h>
#include <strings.h>

#include "base/base64.h"

rp_status rp_media_part_blame(const rp_message_file *file, const char *words, rp_status status,
                              rp_error *err) {
    if (!err || (status != RP_INVALID && status != RP_UNSUPPORTED)) return status;
    const rp_error cause = *err;
    return rp_fail_field(err, status, rp_message_file_path(file).text, "%s %s", words,
                         cause.message);
}

/* Finds where the base64 starts. It has no ':' or '.', and the start of a URL or a file name does.
 */
static rp_status skip_scheme(const char *text, size_t size, const char *name, size_t *start,
                             rp_error *err) {
    static const char scheme[] = "data:", coding[] = ";base64";
    enum { MOST_HEAD = 256 };
    const size_t head = size < MOST_HEAD ? size : MOST_HEAD;
    *start = 0;
    if (strncasecmp(text, scheme, strlen(scheme)) != 0) {
        if (!memchr(text, ':', head) && !memchr(text, '.', head)) return RP_OK;
        return rp_fail_field(
            err, RP_UNSUPPORTED, name,
            "names a file, but reprise fetches none; send the file itself as a data: "
            "URL, as in data:image/png;base64,iVBORw0...");
    }
    const char *comma = memchr(text, ',', head);
    if (!comma || (size_t)(comma - text) < strlen(coding) ||
        strncasecmp(comma - strlen(coding), coding, strlen(coding)) != 0) {
        return rp_fail_field(err, RP_INVALID, name, "must have \";base64,\" before the file");
    }
    *start = (size_t)(comma + 1 - text);
    return RP_OK;
}

rp_status rp_media_part_read(const rp_message_file *file, rp_buffer *room, rp_slice *out,
                             rp_error *err) {
    const rp_slice text = file->data;
    *out = file->is_encoded ? (rp_slice){"", 0} : text;
    if (!file->is_encoded) return RP_OK;
    const rp_json_path name = rp_field_path("%s%s", rp_message_file_path(file).text,
                                            file->data_path ? file->data_path : "");
    size_t start;
    RP_TRY(skip_scheme(text.data, text.size, name.text, &start, err));
    if (start == text.size) return rp_fail_field(err, RP_INVALID, name.text, "holds an empty file");
    rp_buffer_truncate(room, 0);
    const rp_status status = rp_base64_decode(text.data + start, text.size - start, room, err);
    *out = (rp_slice){rp_buffer_string(room), room->size};
    rp_error_blame(err, status, "", name.text, " cannot be used: ");
    return status;
}
