/* A TIFF file of one page, through libtiff. */
#include <stdio.h>
#include <tiffio.h>

#include "base/shared_library.h"
#include "media/image_formats.h"

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(TIFFOpenOptionsAlloc) X(TIFFOpenOptionsFree) X(TIFFOpenOptionsSetErrorHandlerExtR)           \
    X(TIFFOpenOptionsSetWarningHandlerExtR) X(TIFFOpenOptionsSetMaxSingleMemAlloc)                 \
    X(TIFFClientOpenExt) X(TIFFClose) X(TIFFGetField) X(TIFFIsTiled) X(TIFFNumberOfStrips)         \
    X(TIFFNumberOfTiles) X(TIFFStripSize64) X(TIFFTileSize64) X(TIFFGetStrileOffset)               \
    X(TIFFGetStrileByteCount) X(TIFFRGBAImageBegin) X(TIFFRGBAImageGet) X(TIFFRGBAImageEnd)       \
    X(TIFFReadDirectory) X(TIFFLastDirectory) X(TIFFSetDirectory)
/* clang-format on */

static struct { FUNCTIONS(RP_IMPORT_MEMBER) } lib;

#define IMPORT(name) {#name, &lib.name},
static const rp_import imports[] = {FUNCTIONS(IMPORT){0}};
static rp_shared_library library = {
    .file = RP_LIBRARY_FILE("libtiff", "6"), .package = "libtiff6", .imports = imports};

/* No other of libtiff's decoders is ever run. */
static const uint16_t COMPRESSIONS[] = {
    COMPRESSION_NONE,      COMPRESSION_PACKBITS,      COMPRESSION_LZW,  COMPRESSION_DEFLATE,
    COMPRESSION_ZSTD,      COMPRESSION_ADOBE_DEFLATE, COMPRESSION_JPEG, COMPRESSION_CCITTRLE,
    COMPRESSION_CCITTFAX3, COMPRESSION_CCITTFAX4,
};

/* libtiff holds a whole strip or tile beside our pixels. This is one of 6 bytes for each pixel of
 * the largest picture. */
enum { MOST_ALLOCATION = 6 * RP_MAX_PIXELS };

typedef struct {
    rp_bytes file;
    size_t position;
    bool has_run_out;    /* libtiff has tried to read past the end */
    char complaint[160]; /* the first error since this was last empty */
} tiff_reader;

static tmsize_t read_bytes(thandle_t context, void *out, tmsize_t count) {
    tiff_reader *reader = context;
    const size_t n_read = rp_bytes_read(reader->file, &reader->position, out, (size_t)count);
    if (n_read < (size_t)count) reader->has_run_out = true;
    return (tmsize_t)n_read;
}

static toff_t measure_bytes(thandle_t context) {
    return ((tiff_reader *)context)->file.size;
}

static toff_t seek_bytes(thandle_t context, toff_t offset, int whence) {
    tiff_reader *reader = context;
    if (whence != SEEK_SET) offset += whence == SEEK_CUR ? reader->position : reader->file.size;
    return reader->position = (size_t)offset;
}

static int close_nothing(thandle_t context) {
    (void)context;
    return 0;
}

/* Returning 1 keeps libtiff from printing the message. */
static RP_PRINTF(4, 0) int on_error(TIFF *tiff, void *context, const char *module,
                                    const char *format, va_list arguments) {
    tiff_reader *reader = context;
    (void)tiff, (void)module;
    if (reader->complaint[0]) return 1;
    vsnprintf(reader->complaint, sizeof reader->complaint, format, arguments);
    return 1;
}

/* These decoders only warn when they make up pixels. Other warnings are about unknown tags. */
static RP_PRINTF(4, 0) int on_warning(TIFF *tiff, void *context, const char *module,
                                      const char *format, va_list arguments) {
    const bool is_damage = module && (strcmp(module, "JPEGLib") == 0 || strstr(module, "Fax"));
    return is_damage ? on_error(tiff, context, module, format, arguments) : 1;
}

static rp_status report_damage(const tiff_reader *reader, rp_error *err) {
    if (reader->has_run_out) return rp_image_is_cut("TIFF", err);
    return rp_image_is_damaged("TIFF", reader->complaint, err);
}

static rp_status refuse_kind(const char *cause, rp_error *err) {
    return rp_image_is_unsupported("TIFF", cause, err);
}

/* The pages of a scan or a fax are a document, and an answer from the first alone would look like
 * one from all. Thumbnails, smaller copies and masks are stored as pages too, but do not count. */
static rp_status check_one_page(const tiff_reader *reader, TIFF *tiff, rp_error *err) {
    enum { MOST_COPIES = 32 };
    if (lib.TIFFLastDirectory(tiff)) return RP_OK;
    for (int i = 0; !lib.TIFFLastDirectory(tiff); i++) {
        uint32_t page_type = 0;
        if (!lib.TIFFReadDirectory(tiff)) return report_damage(reader, err);
        lib.TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &page_type);
        if (page_type & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK) && i < MOST_COPIES) continue;
        return rp_fail(err, RP_UNSUPPORTED,
                       "the TIFF file has several pages; split it, as with `tiffsplit FILE`, and "
                       "send each page as a picture");
    }
    return lib.TIFFSetDirectory(tiff, 0) ? RP_OK : report_damage(reader, err);
}

static rp_status check_kind(TIFF *tiff, rp_error *err) {
    uint32_t page_type = 0;
    uint16_t compression = COMPRESSION_NONE;
    lib.TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &page_type);
    lib.TIFFGetField(tiff, TIFFTAG_COMPRESSION, &compression);
    if (page_type & FILETYPE_REDUCEDIMAGE) {
        return refuse_kind("it starts with a thumbnail, as a camera's raw file does", err);
    }
    for (size_t i = 0; i < RP_COUNT(COMPRESSIONS); i++) {
        if (compression == COMPRESSIONS[i]) return RP_OK;
    }
    return refuse_kind("its compression is a rare one", err);
}

/* A tile may be larger than the picture, and strips may share their bytes. Both would cause work
 * out of all proportion to the picture. *memory gets what libtiff needs for one strip. */
static rp_status check_strips(const tiff_reader *reader, TIFF *tiff, double n_pixels,
                              size_t *memory, rp_error *err) {
    enum { MOST_BYTES_FOR_A_PIXEL = 32, SLACK = 1 << 24 };
    const bool is_tiled = lib.TIFFIsTiled(tiff);
    const uint32_t count = is_tiled ? lib.TIFFNumberOfTiles(tiff) : lib.TIFFNumberOfStrips(tiff);
    const uint64_t size = is_tiled ? lib.TIFFTileSize64(tiff) : lib.TIFFStripSize64(tiff);
    double work = (double)size * count;
    *memory = size;
    for (uint32_t i = 0; i < count; i++) {
        const size_t stored = lib.TIFFGetStrileByteCount(tiff, i);
        if (stored > rp_bytes_after(reader->file, lib.TIFFGetStrileOffset(tiff, i)).size) {
            return rp_image_is_cut("TIFF", err);
        }
        work += (double)stored;
        if (size + stored > *memory) *memory = size + stored;
    }
    if (size <= MOST_ALLOCATION && work <= n_pixels * MOST_BYTES_FOR_A_PIXEL + SLACK) return RP_OK;
    return refuse_kind("its strips or tiles are too large", err);
}

/* libtiff multiplies colours by their opacity, but leaves grey as the file has it. */
static rp_pixel_layout choose_layout(const TIFFRGBAImage *page) {
    const bool is_grey =
        page->photometric == PHOTOMETRIC_MINISBLACK || page->photometric == PHOTOMETRIC_MINISWHITE;
    const bool is_straight = is_grey && page->isContig && page->alpha == EXTRASAMPLE_UNASSALPHA;
    return is_straight ? RP_PIXELS_RGBA : RP_PIXELS_PREMULTIPLIED;
}

/* A fourth sample that the file does not call opacity is something else, such as infrared. */
static bool has_opacity(TIFF *tiff) {
    uint16_t count = 0;
    const uint16_t *kinds = NULL;
    lib.TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
}

static rp_status decode(tiff_reader *reader, TIFFRGBAImage *page, rp_raster *out, rp_error *err) {
    const size_t n_pixels = (size_t)page->width * page->height;
    if (n_pixels <= RP_MAX_PIXELS) { /* or else the next refusal is the clearer one */
        RP_TRY(check_strips(reader, page->tif, (double)n_pixels, &out->library_memory, err));
    }
    RP_TRY(rp_raster_open(out, page->width, page->height, choose_layout(page), err));
    /* libtiff can flip a picture but not turn it, so it is asked to do neither. */
    out->metadata.orientation = page->req_orientation = page->orientation;
    reader->complaint[0] = '\0';
    uint32_t *pixels = (uint32_t *)(void *)out->image.rgb; /* red is the lowest byte */
    if (!lib.TIFFRGBAImageGet(page, pixels, page->width, page->height) || reader->complaint[0]) {
        return report_damage(reader, err);
    }
    if (has_opacity(page->tif)) return RP_OK;
    for (size_t i = 0; i < n_pixels; i++) pixels[i] |= 0xFF000000;
    return RP_OK;
}

static rp_status read_page(tiff_reader *reader, TIFF *tiff, rp_raster *out, rp_error *err) {
    enum { STOP_ON_ERROR = 1 };
    TIFFRGBAImage page;
    char cause[1024]; /* the size that libtiff asks for */
    if (reader->has_run_out) return rp_image_is_cut("TIFF", err);
    RP_TRY(check_kind(tiff, err));
    RP_TRY(check_one_page(reader, tiff, err));
    if (!lib.TIFFRGBAImageBegin(&page, tiff, STOP_ON_ERROR, cause)) return refuse_kind(cause, err);
    const rp_status status = decode(reader, &page, out, err);
    lib.TIFFRGBAImageEnd(&page);
    return status;
}

rp_status rp_tiff_read(const uint8_t *bytes, size_t size, rp_raster *out, rp_error *err) {
    rp_status status = rp_shared_library_load(&library, err);
    if (status != RP_OK) return rp_error_context(err, status, "cannot read the TIFF file");
    tiff_reader reader = {.file = {bytes, size}};
    TIFFOpenOptions *options = lib.TIFFOpenOptionsAlloc();
    if (!options) return rp_no_memory(err);
    lib.TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, &reader);
    lib.TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, &reader);
    lib.TIFFOpenOptionsSetMaxSingleMemAlloc(options, MOST_ALLOCATION);
    /* It is opened for reading, so the function for writing is never called. */
    TIFF *tiff = lib.TIFFClientOpenExt("file", "r", &reader, read_bytes, read_bytes, seek_bytes,
                                       close_nothing, measure_bytes, NULL, NULL, options);
    lib.TIFFOpenOptionsFree(options);
    if (!tiff) return report_damage(&reader, err);
    status = read_page(&reader, tiff, out, err);
    lib.TIFFClose(tiff);
    return status;
}
