/* HEIC and AVIF, through libheif. It joins the tiles of a grid, and turns and crops the picture as
 * the file says. The orientation in EXIF only repeats that, so it is not read. */
#include <libheif/heif.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "base/shared_library.h"
#include "media/boxes.h"
#include "media/heic_holes.h"
#include "media/image_formats.h"

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(heif_init) X(heif_get_version_number) X(heif_context_alloc) X(heif_context_free)             \
    X(heif_context_set_max_decoding_threads) X(heif_context_set_maximum_image_size_limit)          \
    X(heif_context_read_from_memory_without_copy) X(heif_context_get_primary_image_handle)         \
    X(heif_image_handle_release) X(heif_image_handle_get_width) X(heif_image_handle_get_height)    \
    X(heif_image_handle_has_alpha_channel) X(heif_image_handle_is_premultiplied_alpha)             \
    X(heif_decoding_options_alloc) X(heif_decoding_options_free) X(heif_decode_image)              \
    X(heif_image_get_width) X(heif_image_get_height) X(heif_image_get_plane_readonly)              \
    X(heif_image_handle_get_luma_bits_per_pixel) X(heif_image_release) \
    X(heif_get_decoder_descriptors) X(heif_decoder_descriptor_get_id_name)
/* clang-format on */

static struct { FUNCTIONS(RP_IMPORT_MEMBER) } lib;

static void start_library(void) {
    lib.heif_init(NULL);
}

#define IMPORT(name) {#name, &lib.name},
static const rp_import imports[] = {FUNCTIONS(IMPORT){0}};
static rp_shared_library library = {.file = RP_LIBRARY_FILE("libheif", "1"),
                                    .package = "libheif1",
                                    .imports = imports,
                                    .start = start_library};

typedef struct {
    const char *name;
    uint8_t *copy; /* of the file, which the context reads */
    struct heif_context *context;
    struct heif_image_handle *primary;
    struct heif_decoding_options *options;
    struct heif_image *decoded;
} reading;

static rp_status check(const reading *reader, struct heif_error result, rp_error *err) {
    if (result.code == heif_error_Ok) return RP_OK;
    if (result.subcode == heif_suberror_End_of_data) return rp_image_is_cut(reader->name, err);
    char cause[200];
    snprintf(cause, sizeof cause, "%.*s", (int)strcspn(result.message, "\n"), result.message);
    if (result.code == heif_error_Invalid_input || result.code == heif_error_Decoder_plugin_error) {
        return rp_image_is_damaged(reader->name, cause, err);
    }
    return rp_image_is_unsupported(reader->name, cause, err);
}

/* Since iOS 18, a photo's metadata and its HDR gain map each belong to two pictures, and libheif
 * before 1.18 refuses the whole file for that. We need neither, so those references get a type that
 * means nothing. In a file with an alpha channel, a reference that may lead to it stays. */
static void hide_needless_references(uint8_t *file, size_t size) {
    static const char alpha_type[] = "urn:mpeg:hevc:2015:auxid:1";
    const rp_bytes meta =
        rp_bytes_after(rp_box_find((rp_bytes){file, size}, "meta"), RP_BOX_VERSION_SIZE);
    const bool has_alpha = memmem(meta.data, meta.size, alpha_type, sizeof alpha_type) != NULL;
    rp_bytes references = rp_box_find(meta, "iref");
    const size_t id_size = rp_bytes_number_at(references, 0, 1, true) == 0 ? 2 : 4;
    references = rp_bytes_after(references, RP_BOX_VERSION_SIZE);
    for (rp_box box; rp_box_next(&references, &box);) {
        const bool is_shared = rp_bytes_number_at(box.contents, id_size, 2, true) > 1;
        if (rp_box_is(&box, "cdsc thmb") || (rp_box_is(&box, "auxl") && is_shared && !has_alpha)) {
            memset(file + (box.type - file), '-', 4);
        }
    }
}

static rp_status open_file(reading *reader, rp_bytes file, rp_error *err) {
    const rp_status status = rp_shared_library_load(&library, err);
    if (status != RP_OK)
        return rp_error_context(err, status, "cannot read the %s file", reader->name);
    reader->copy = (uint8_t *)rp_copy_text((const char *)file.data, file.size);
    reader->context = lib.heif_context_alloc();
    reader->options = lib.heif_decoding_options_alloc();
    if (!reader->copy || !reader->context || !reader->options) return rp_no_memory(err);
    if (lib.heif_get_version_number() < LIBHEIF_MAKE_VERSION(1, 18, 0)) {
        hide_needless_references(reader->copy, file.size);
    }
    lib.heif_context_set_max_decoding_threads(reader->context, 0);
    RP_TRY(check(reader,
                 lib.heif_context_read_from_memory_without_copy(reader->context, reader->copy,
                                                                file.size, NULL),
                 err));
    return check(reader,
                 lib.heif_context_get_primary_image_handle(reader->context, &reader->primary), err);
}

/* For AVIF, libheif would choose dav1d, which prints its complaints. NULL leaves it the choice. */
static const char *find_quiet_decoder(void) {
    const struct heif_decoder_descriptor *decoders[8];
    const int count =
        lib.heif_get_decoder_descriptors(heif_compression_AV1, decoders, RP_COUNT(decoders));
    for (int i = 0; i < count; i++) {
        const char *id = lib.heif_decoder_descriptor_get_id_name(decoders[i]);
        if (id && strcmp(id, "aom") == 0) return id;
    }
    return NULL;
}

static rp_status decode(reading *reader, rp_raster *out, rp_error *err) {
    enum { MOST_PADDING = 1024 };
    const int width = lib.heif_image_handle_get_width(reader->primary),
              height = lib.heif_image_handle_get_height(reader->primary);
    const bool has_alpha = lib.heif_image_handle_has_alpha_channel(reader->primary);
    const bool is_premultiplied = lib.heif_image_handle_is_premultiplied_alpha(reader->primary);
    const rp_pixel_layout with_alpha = is_premultiplied ? RP_PIXELS_PREMULTIPLIED : RP_PIXELS_RGBA;
    if (width < 1 || height < 1) return rp_image_is_damaged(reader->name, "it has no pixels", err);
    /* As measured: libheif holds the picture in two or three forms at once. */
    const bool is_deep = lib.heif_image_handle_get_luma_bits_per_pixel(reader->primary) > 8;
    out->library_memory = (size_t)width * (size_t)height * (is_deep ? 10 : 7);
    RP_TRY(rp_raster_open(out, (uint32_t)width, (uint32_t)height,
                          has_alpha ? with_alpha : RP_PIXELS_RGB, err));
    /* The coded frames state sizes of their own, which must not be far larger. */
    lib.heif_context_set_maximum_image_size_limit(reader->context,
                                                  rp_larger(width, height) + MOST_PADDING);
    reader->options->convert_hdr_to_8bit = 1;
    if (strcmp(reader->name, "AVIF") == 0) reader->options->decoder_id = find_quiet_decoder();
    const enum heif_chroma chroma =
        has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    RP_TRY(check(reader,
                 lib.heif_decode_image(reader->primary, &reader->decoded, heif_colorspace_RGB,
                                       chroma, reader->options),
                 err));
    int stride = 0;
    const uint8_t *rows =
        lib.heif_image_get_plane_readonly(reader->decoded, heif_channel_interleaved, &stride);
    if (!rows || lib.heif_image_get_width(reader->decoded, heif_channel_interleaved) != width ||
        lib.heif_image_get_height(reader->decoded, heif_channel_interleaved) != height) {
        return rp_image_is_damaged(reader->name, "it states two sizes", err);
    }
    for (size_t y = 0; y < (size_t)height; y++) {
        memcpy(out->image.rgb + y * out->row_size, rows + y * (size_t)stride, out->row_size);
    }
    return RP_OK;
}

rp_status rp_heif_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    const rp_bytes file = {bytes, size}, brands = rp_box_find(file, "ftyp");
    reading reader = {.name = memmem(brands.data, brands.size, "avi", 3) ? "AVIF" : "HEIC"};
    if (rp_boxes_are_cut(file)) return rp_image_is_cut(reader.name, err);
    if (rp_heic_has_hole(file)) {
        return rp_image_is_damaged(reader.name, "a part of its picture is only zero bytes", err);
    }
    rp_status status = open_file(&reader, file, err);
    if (status == RP_OK) status = decode(&reader, out, err);
    if (reader.decoded) lib.heif_image_release(reader.decoded);
    if (reader.options) lib.heif_decoding_options_free(reader.options);
    if (reader.primary) lib.heif_image_handle_release(reader.primary);
    if (reader.context) lib.heif_context_free(reader.context);
    rp_free(reader.copy);
    return status;
}
