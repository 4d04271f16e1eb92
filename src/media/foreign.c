#include "media/foreign.h"

#include "media/image.h"
#include "media/sound.h"

#define PICTURES RP_IMAGE_FORMATS
#define RECORDINGS RP_SOUND_FORMATS
#define EITHER "a picture (" PICTURES ") or a recording (" RECORDINGS ")"

typedef struct {
    rp_signature signature;
    const char *name, *instead;
} format;

/* The first match counts. */
static const format formats[] = {
    {RP_SIGNATURE(0, "\xff\x0a"), "a JPEG XL picture", PICTURES},
    {RP_SIGNATURE(4, "JXL "), "a JPEG XL picture", PICTURES},
    {RP_SIGNATURE(4, "jP  "), "a JPEG 2000 picture", PICTURES},
    {RP_SIGNATURE(4, "ftypcrx "), "a camera's raw picture", PICTURES},
    {RP_SIGNATURE(0, "8BPS"), "a Photoshop picture", PICTURES},
    {RP_SIGNATURE(0, "%PDF"), "a PDF document", PICTURES},
    {RP_SIGNATURE(8, "AIF"), "an AIFF recording", RECORDINGS},
    {RP_SIGNATURE(0, ".snd"), "an AU recording", RECORDINGS},
    {RP_SIGNATURE(24, "wave\xf3"), "a Wave64 recording", RECORDINGS},
    {RP_SIGNATURE(0, "caff"), "a CAF recording", RECORDINGS},
    {RP_SIGNATURE(0, "#!AMR"), "an AMR recording", RECORDINGS},
    {RP_SIGNATURE(0, "\x30\x26\xb2\x75"), "a WMA or WMV file", RECORDINGS},
    {RP_SIGNATURE(8, "AVI "), "an AVI video", RECORDINGS},
    {RP_SIGNATURE(0, "\0\0\1\0"), "an ICO picture", PICTURES},
};

static const format *find_format(rp_bytes file) {
    const rp_bytes body = rp_bytes_after_tags(file);
    for (const format *f = formats; f < formats + RP_COUNT(formats); f++) {
        if (rp_bytes_have(body, f->signature)) return f;
    }
    return NULL;
}

const char *rp_media_name_foreign(rp_bytes file) {
    const format *found = find_format(file);
    return found ? found->name : NULL;
}

/* Markup has no fixed beginning. */
static bool begins_with_tag(rp_bytes file, const char *tag) {
    return memmem(file.data, file.size < 1024 ? file.size : 1024, tag, strlen(tag)) != NULL;
}

static rp_status refuse_as(const char *name, const char *instead, rp_error *err) {
    return rp_fail(err, RP_UNSUPPORTED, "the file is %s, which cannot be read; convert it to %s",
                   name, instead);
}

rp_status rp_media_refuse(rp_bytes file, rp_error *err) {
    if (file.size == 0) return rp_fail(err, RP_INVALID, "the file is empty");
    const format *found = find_format(file);
    if (found) return refuse_as(found->name, found->instead, err);
    if (begins_with_tag(file, "<html")) {
        return rp_fail(err, RP_UNSUPPORTED, "the file is an HTML page, and not " EITHER);
    }
    if (begins_with_tag(file, "<svg")) return refuse_as("an SVG drawing", PICTURES, err);
    return rp_fail(err, RP_UNSUPPORTED, "the file is not " EITHER);
}
