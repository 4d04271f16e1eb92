/* PNG, through libpng, which reports a failure by a call that must not return. */
#include <png.h>

#include "base/alloc.h"
#include "media/image_formats.h"
#include "media/png_text.h"

enum { SIGNATURE_SIZE = 8, CHUNK_FRAME_SIZE = 12, MOST_BYTES_AFTER_PIXELS = 1 << 16 };

typedef struct {
    png_structp png;
    png_infop info;
    rp_bytes unread;
    uint32_t rows_left; /* of all passes */
    bool lacks_memory;
    rp_error *err;
} png_reader;

/* Finds the metadata, and the end, without inflating anything. */
static rp_status walk_chunks(rp_bytes file, rp_metadata *metadata, rp_png_texts *texts,
                             rp_error *err) {
    if (file.size >= SIGNATURE_SIZE && png_sig_cmp(file.data, 0, SIGNATURE_SIZE) != 0) {
        return rp_image_is_damaged("PNG", "it was converted as if it were text", err);
    }
    for (rp_bytes rest = rp_bytes_after(file, SIGNATURE_SIZE); rest.size >= CHUNK_FRAME_SIZE;) {
        const uint8_t *type = rest.data + 4;
        const rp_bytes chunk = {type + 4, rp_bytes_number(rest.data, 4, true)};
        if (chunk.size > rest.size - CHUNK_FRAME_SIZE) break;
        if (memcmp(type, "IEND", 4) == 0) return RP_OK;
        if (memcmp(type, "eXIf", 4) == 0) metadata->exif = chunk;
        rp_png_texts_add(texts, type, chunk);
        rest = rp_bytes_after(rest, CHUNK_FRAME_SIZE + chunk.size);
    }
    return rp_image_is_cut("PNG", err);
}

static void on_error(png_structp png, png_const_charp cause) {
    const png_reader *reader = png_get_error_ptr(png);
    rp_image_is_damaged("PNG", cause, reader->err);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp cause) {
    (void)png, (void)cause;
}

static png_voidp allocate(png_structp png, png_alloc_size_t size) {
    png_reader *reader = png_get_mem_ptr(png);
    void *memory = rp_realloc(NULL, size, 1);
    if (!memory) reader->lacks_memory = true;
    return memory;
}

static void release(png_structp png, png_voidp memory) {
    (void)png;
    rp_free(memory);
}

static void read_bytes(png_structp png, png_bytep out, size_t size) {
    png_reader *reader = png_get_io_ptr(png);
    if (size > reader->unread.size) png_error(png, "it has more data than its pixels need");
    memcpy(out, reader->unread.data, size);
    reader->unread = rp_bytes_after(reader->unread, size);
}

/* libpng inflates whatever follows the last row, which may come to gigabytes. */
static void on_row(png_structp png, png_row_infop row_info __attribute__((unused)),
                   png_bytep row __attribute__((unused))) {
    png_reader *reader = png_get_io_ptr(png);
    if (--reader->rows_left == 0 && reader->unread.size > MOST_BYTES_AFTER_PIXELS) {
        reader->unread.size = MOST_BYTES_AFTER_PIXELS;
    }
}

static uint32_t count_rows(uint32_t width, uint32_t height, int n_passes) {
    if (n_passes == 1) return height;
    uint32_t count = 0;
    for (int pass = 0; pass < n_passes; pass++) {
        if (PNG_PASS_COLS(width, pass) > 0) count += PNG_PASS_ROWS(height, pass);
    }
    return count;
}

static rp_status decode(png_reader *reader, rp_raster *out) {
    png_structp png = reader->png;
    png_set_read_fn(png, reader, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* we have our own */
    png_set_chunk_malloc_max(png, 0);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* all but the pixels' */
    png_read_info(png, reader->info);
    const uint32_t width = png_get_image_width(png, reader->info),
                   height = png_get_image_height(png, reader->info);
    const bool has_alpha = png_get_color_type(png, reader->info) & PNG_COLOR_MASK_ALPHA ||
                           png_get_valid(png, reader->info, PNG_INFO_tRNS);
    RP_TRY(rp_raster_open(out, width, height, has_alpha ? RP_PIXELS_RGBA : RP_PIXELS_RGB,
                          reader->err));
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    if (has_alpha) png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER); /* if tRNS lists nothing */
    png_set_read_user_transform_fn(png, on_row);
    const int n_passes = png_set_interlace_handling(png);
    reader->rows_left = count_rows(width, height, n_passes);
    png_read_update_info(png, reader->info);
    if (png_get_rowbytes(png, reader->info) != out->row_size) png_error(png, "its channels differ");
    for (int pass = 0; pass < n_passes; pass++) {
        for (size_t y = 0; y < height; y++) {
            png_read_row(png, out->image.rgb + y * out->row_size, NULL);
        }
    }
    return RP_OK;
}

/* Apart from the reader's owner, whose own variables a jump would leave undefined. */
static rp_status try_decoding(png_reader *reader, rp_raster *out) {
    if (setjmp(png_jmpbuf(reader->png))) return RP_INVALID;
    return decode(reader, out);
}

rp_status rp_png_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    png_reader reader = {.unread = {bytes, size}, .err = err};
    rp_png_texts texts = {0};
    RP_TRY(walk_chunks(reader.unread, &out->metadata, &texts, err));
    if (!out->only_size) RP_TRY(rp_png_texts_orient(&texts, &out->metadata, err));
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error, on_warning,
                                          &reader, allocate, release);
    reader.info = png_create_info_struct(reader.png);
    const rp_status status = reader.info ? try_decoding(&reader, out) : rp_no_memory(err);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return reader.lacks_memory ? rp_no_memory(err) : status;
}
