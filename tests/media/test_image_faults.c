/* Files that are cut short or of other formats, failing allocations, and the bound on memory. */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "media/allowance.h"
#include "media/media.h"
#include "media/tiles.h"
#include "support/check.h"

static const char *const SAMPLES[] = {
    "turned.jpg",  "progressive-cmyk.jpg", "turned.png",  "palette.png",
    "turned.webp", "animation.webp",       "text.png",    "plain.gif",
    "plain.bmp",   "turned.tif",           "turned.heic", "alpha.avif"};

static rp_map open_sample(const char *name) {
    rp_path path;
    rp_map file;
    check_ok(rp_path_join(&path, RP_TEST_DATA "/fuzz/image", name, &check_error));
    check_ok(rp_map_open(path.text, &file, &check_error));
    return file;
}

/* From a copy, so that a sanitizer sees a read past the end. */
static rp_status inspect(const char *bytes, size_t size, rp_media_facts *out) {
    uint8_t *copy = rp_alloc(size, 1);
    memcpy(copy, bytes, size);
    const rp_status status = rp_media_inspect(copy, size, out, &check_error);
    rp_free(copy);
    return status;
}

static rp_media_facts inspect_sample(const char *name) {
    rp_map file = open_sample(name);
    rp_media_facts facts;
    check_ok(inspect(file.data, file.size, &facts));
    rp_map_close(&file);
    return facts;
}

enum { N_READERS = 4 };

typedef struct {
    const rp_map *file;
    rp_media_facts facts;
    rp_status status;
} inspection;

static void *inspect_on_a_thread(void *argument) {
    inspection *it = argument;
    it->status =
        rp_media_inspect((const uint8_t *)it->file->data, it->file->size, &it->facts, NULL);
    return NULL;
}

/* It comes first, so that these threads are also the first to need each library. */
TEST(threads_that_read_a_file_at_once_agree) {
    static const char *const names[] = {"../sound/tone.m4a", "../sound/live.webm", "plain.gif",
                                        "turned.tif",        "turned.heic",        "alpha.avif"};
    for (size_t i = 0; i < RP_COUNT(names); i++) {
        rp_map file = open_sample(names[i]);
        inspection results[N_READERS];
        pthread_t threads[N_READERS];
        for (int j = 0; j < N_READERS; j++) {
            results[j].file = &file;
            assert_int_equal(pthread_create(&threads[j], NULL, inspect_on_a_thread, &results[j]),
                             0);
        }
        for (int j = 0; j < N_READERS; j++) {
            pthread_join(threads[j], NULL);
            assert_int_equal(results[j].status, RP_OK);
            assert_true(rp_digest_equal(&results[j].facts.content, &results[0].facts.content));
        }
        rp_map_close(&file);
    }
}

TEST(a_picture_is_known_by_its_pixels) {
    const rp_media_facts png = inspect_sample("plain.png"), webp = inspect_sample("plain.webp"),
                         other = inspect_sample("palette.png"),
                         turned = inspect_sample("turned.jpg");
    assert_true(png.kind == RP_MEDIA_IMAGE && png.width == 9 && png.height == 6);
    assert_true(turned.width == 6 && turned.height == 9);
    assert_true(rp_digest_equal(&png.content, &webp.content));
    assert_false(rp_digest_equal(&png.content, &other.content));
}

TEST(a_file_that_is_cut_anywhere_is_called_truncated) {
    enum { LONGEST_SIGNATURE = 18 };
    for (size_t i = 0; i < RP_COUNT(SAMPLES); i++) {
        rp_map file = open_sample(SAMPLES[i]);
        /* The last byte of a GIF file comes after its picture. */
        const size_t needed = file.size - (strstr(SAMPLES[i], ".gif") ? 1 : 0);
        for (size_t size = 0; size < needed; size++) {
            rp_media_facts facts;
            const rp_status status = inspect(file.data, size, &facts);
            assert_int_not_equal(status, RP_OK);
            if (size >= LONGEST_SIGNATURE) check_fails(status, RP_INVALID, "is truncated");
        }
        rp_map_close(&file);
    }
}

TEST(other_formats_are_named) {
    static const struct {
        char start[48];
        const char *words;
    } files[] = {
        {"8BPS", "a Photoshop picture, which cannot be read; convert it to JPEG, PNG, WebP"},
        {"\0\0\0 ftypcrx ", "a camera's raw picture"},
        {"caff", "a CAF recording, which cannot be read; convert it to WAV"},
        {"%PDF-1.7", "a PDF document"},
        {"<?xml version=\"1.0\"?>\n<svg>", "an SVG drawing"},
        {"<!DOCTYPE html><html><svg>", "an HTML page"},
        {"Hello", "not a picture (" RP_IMAGE_FORMATS ") or a recording"},
    };
    rp_media_facts facts;
    for (size_t i = 0; i < RP_COUNT(files); i++) {
        check_fails(inspect(files[i].start, sizeof files[i].start, &facts), RP_UNSUPPORTED,
                    files[i].words);
    }
    check_fails(inspect("", 0, &facts), RP_INVALID, "the file is empty");
}

static rp_status cut(const rp_map *file) {
    rp_image image;
    uint8_t *tiles = NULL;
    RP_TRY(rp_image_decode((const uint8_t *)file->data, file->size, &image, &check_error));
    const rp_status status = rp_tiles_cut(&(rp_tiling){30, 8, true}, &image, &tiles, &check_error);
    assert_true((status == RP_OK) == (tiles != NULL));
    rp_free(tiles);
    rp_image_free(&image);
    return status;
}

TEST(any_allocation_may_fail) {
    for (size_t i = 0; i < RP_COUNT(SAMPLES); i++) {
        rp_map file = open_sample(SAMPLES[i]);
        int n_tries = 0;
        for (rp_status status = RP_NO_MEMORY; status != RP_OK; n_tries++) {
            rp_alloc_fail_after(n_tries);
            status = cut(&file);
            rp_alloc_fail_after(-1);
            if (status != RP_OK) check_fails(status, RP_NO_MEMORY, "out of memory");
        }
        assert_true(n_tries > 20);
        rp_map_close(&file);
    }
}

TEST(a_large_picture_that_fails_gives_its_allowance_back) {
    rp_map file = open_sample("turned.jpg");
    char *claim = rp_copy_text(file.data, file.size);
    char *frame = memmem(claim, file.size, "\xff\xc0", 2);
    frame[5] = frame[7] = 0x10; /* over 4,096 pixels a side */
    for (int i = 0; i < 10; i++) {
        check_fails(inspect(claim, file.size, &(rp_media_facts){0}), RP_INVALID, "is corrupt");
    }
    rp_free(claim);
    rp_map_close(&file);
}

static bool refuse_more(rp_meter *meter, size_t new_used) {
    return new_used <= meter->high;
}

TEST(what_a_library_holds_counts_on_the_threads_meter) {
    enum { N_PIXELS = 0x410 * 0x410 };
    rp_map file = open_sample("progressive-cmyk.jpg");
    char *claim = rp_copy_text(file.data, file.size);
    char *frame = memmem(claim, file.size, "\xff\xc2", 2);
    frame[5] = frame[7] = 0x04;
    frame[6] = frame[8] = 0x10;
    /* Our pixels take 4 bytes each, and libjpeg's coefficients 8 more. */
    for (size_t bytes = 11; bytes <= 13; bytes += 2) {
        rp_meter meter = {.high = bytes * N_PIXELS, .ask = refuse_more};
        rp_meter_use(&meter);
        const rp_status status = inspect(claim, file.size, &(rp_media_facts){0});
        rp_meter_use(NULL);
        assert_int_equal(status, bytes < 12 ? RP_NO_MEMORY : RP_INVALID);
        assert_int_equal(meter.used, 0);
    }
    rp_free(claim);
    rp_map_close(&file);
}

static atomic_size_t held;
static atomic_bool was_exceeded;

static void *take_turns(void *amount) {
    const size_t size = *(size_t *)amount;
    for (int i = 0; i < 20; i++) {
        rp_allowance_take(size);
        const size_t others = atomic_fetch_add(&held, size);
        if (others > 0 && others + size > RP_ALLOWANCE) was_exceeded = true;
        sched_yield();
        held -= size;
        rp_allowance_give(size);
    }
    return NULL;
}

TEST(threads_keep_within_the_allowance_and_all_get_their_turn) {
    enum { MB = 1 << 20 };
    size_t amounts[] = {100 * MB, 200 * MB, 300 * MB, 500 * MB, RP_ALLOWANCE + MB};
    pthread_t threads[RP_COUNT(amounts)];
    for (size_t i = 0; i < RP_COUNT(amounts); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, take_turns, &amounts[i]), 0);
    }
    for (size_t i = 0; i < RP_COUNT(amounts); i++) pthread_join(threads[i], NULL);
    assert_false(was_exceeded);
}

TEST(a_small_picture_never_waits) {
    rp_allowance_take(RP_ALLOWANCE);
    assert_int_equal(inspect_sample("plain.png").width, 9);
    rp_allowance_give(RP_ALLOWANCE);
}

int main(void) {
    alarm(600); /* a fault in the allowance shows as a wait without end */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_read_a_file_at_once_agree),
        cmocka_unit_test(a_picture_is_known_by_its_pixels),
        cmocka_unit_test(a_file_that_is_cut_anywhere_is_called_truncated),
        cmocka_unit_test(other_formats_are_named),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_large_picture_that_fails_gives_its_allowance_back),
        cmocka_unit_test(what_a_library_holds_counts_on_the_threads_meter),
        cmocka_unit_test(threads_keep_within_the_allowance_and_all_get_their_turn),
        cmocka_unit_test(a_small_picture_never_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
