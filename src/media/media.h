/* media/media.h: one picture or recording of a request.
 *
 * It keeps the file and not the pixels or samples, which are needed again only if an encoder must
 * run. It never changes once it is made, so any thread may use it. */
#ifndef RP_MEDIA_MEDIA_H
#define RP_MEDIA_MEDIA_H

#include <stdatomic.h>

#include "arch/encoder_config.h"

typedef enum { RP_MEDIA_IMAGE, RP_MEDIA_SOUND } rp_media_kind;
enum { RP_MEDIA_KINDS = 2 };

/* What is learnt by decoding a file. */
typedef struct {
    rp_media_kind kind;
    int32_t width, height; /* upright */
    int32_t n_samples;
    rp_digest content; /* of these and the pixels or samples, so not of the file's format */
} rp_media_facts;

/* Tells the kind by the bytes, and decodes them all. */
rp_status rp_media_inspect(const uint8_t *bytes, size_t size, rp_media_facts *out, rp_error *err);

/* The same, where only a recording will do. */
rp_status rp_media_inspect_sound(const uint8_t *bytes, size_t size, rp_media_facts *out,
                                 rp_error *err);

typedef struct {
    atomic_int holders;
    rp_media_facts facts;
    rp_detail detail; /* of a picture */
    size_t size;
    uint8_t bytes[];
} rp_media;

/* Copies the bytes. NULL if memory runs out. */
rp_media *rp_media_create(const uint8_t *bytes, size_t size, const rp_media_facts *facts,
                          rp_detail detail);

/* Each holder lets go with rp_media_free. */
rp_media *rp_media_hold(rp_media *media);
void rp_media_free(rp_media **media);

#endif
