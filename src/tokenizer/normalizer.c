/* NFC goes one cluster at a time: a character with the marks that follow it. Most clusters are a
 * single character that cannot change. utf8proc decomposes and composes the others, but the marks
 * are sorted here, because its own sort is quadratic. */
#include "tokenizer/normalizer.h"

#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "tokenizer/part.h"
#include "tokenizer/unicode.h"

enum { MAX_DECOMPOSITION = 4, FIRST_MARK = 0x300, SHORT_RUN = 32 };

static const utf8proc_option_t NFC = UTF8PROC_STABLE | UTF8PROC_COMPOSE;

static rp_status add_step(rp_normalizer *normalizer, rp_normalizer_step step, rp_error *err) {
    if (normalizer->n_steps == RP_MAX_NORMALIZER_STEPS) {
        return rp_fail(err, RP_UNSUPPORTED, "there are over %d steps", RP_MAX_NORMALIZER_STEPS);
    }
    normalizer->steps[normalizer->n_steps++] = step;
    return RP_OK;
}

static rp_status load_nfc(void *normalizer, const rp_json *part, rp_error *err) {
    (void)part;
    return add_step(normalizer, (rp_normalizer_step){.kind = RP_NORMALIZE_NFC}, err);
}

static rp_status load_prepend(void *normalizer, const rp_json *part, rp_error *err) {
    rp_normalizer_step step = {.kind = RP_NORMALIZE_PREPEND};
    RP_TRY(rp_character_load(&step.replacement.to, part, "prepend", err));
    return add_step(normalizer, step, err);
}

static rp_status load_replace(void *normalizer, const rp_json *part, rp_error *err) {
    rp_normalizer_step step = {.kind = RP_NORMALIZE_REPLACE};
    RP_TRY(rp_replacement_load(&step.replacement, part, err));
    return add_step(normalizer, step, err);
}

rp_status rp_normalizer_load(rp_normalizer *normalizer, const rp_json *definition, rp_error *err) {
    static const rp_part_type types[] = {
        {"NFC", load_nfc}, {"Prepend", load_prepend}, {"Replace", load_replace}, {NULL, NULL}};
    return rp_part_load(definition, "normalizer", "normalizers", types, normalizer, err);
}

static int class_of(int32_t code) {
    return utf8proc_get_property(code)->combining_class;
}

/* A stable sort by combining class. `spare` has room for `count` codes. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    if (count <= SHORT_RUN) {
        for (size_t i = 1; i < count; i++) {
            const int32_t mark = marks[i];
            size_t at = i;
            for (; at > 0 && class_of(marks[at - 1]) > class_of(mark); at--) {
                marks[at] = marks[at - 1];
            }
            marks[at] = mark;
        }
        return;
    }
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++) starts[class_of(marks[i]) + 1]++;
    for (size_t i = 1; i < RP_COUNT(starts); i++) starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++) spare[starts[class_of(marks[i])]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

/* Returns the cluster's normal form in UTF-8, inside the scratch, or NULL if memory ran out. */
static const char *normalize_cluster(const char *text, size_t size, rp_normalizer_scratch *scratch,
                                     size_t *normal_size) {
    size_t count = 0;
    for (size_t at = 0; at < size;) {
        int32_t code;
        at += rp_utf8_decode(text + at, size - at, &code);
        /* Twice the room, for sorting and for the bytes. */
        const size_t needed = 2 * (count + MAX_DECOMPOSITION);
        if (!rp_grow(&scratch->codes, &scratch->codes_capacity, needed, sizeof code)) return NULL;
        count += (size_t)utf8proc_decompose_char(code, scratch->codes + count, MAX_DECOMPOSITION,
                                                 NFC, NULL);
    }
    int32_t *codes = scratch->codes, *spare = codes + count;
    for (size_t begin = 0, end = 0; begin < count; begin = ++end) {
        while (end < count && class_of(codes[end]) != 0) end++;
        sort_marks(codes + begin, end - begin, spare);
    }
    count = (size_t)utf8proc_normalize_utf32(codes, (utf8proc_ssize_t)count, NFC);

    char *bytes = (char *)spare;
    *normal_size = 0;
    for (size_t i = 0; i < count; i++)
        *normal_size += rp_utf8_encode(codes[i], bytes + *normal_size);
    return bytes;
}

/* Marks, and the Hangul vowels and trailing consonants. */
static bool joins_previous(int32_t code) {
    if (code < FIRST_MARK) return false;
    const utf8proc_category_t kind = utf8proc_category(code);
    const bool is_mark = kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_MC;
    return (is_mark || (code >= 0x1161 && code <= 0x11C2)) && !rp_unicode_is_inert(code);
}

/* Returns where the cluster that starts at `begin` ends. */
static size_t cluster_end(rp_marked_text text, size_t begin, bool *may_change) {
    int32_t first, next;
    const size_t first_end = begin + rp_utf8_decode(text.text + begin, text.size - begin, &first);
    size_t end = first_end;
    while (end < text.size) {
        const size_t size = rp_utf8_decode(text.text + end, text.size - end, &next);
        if (!joins_previous(next)) break;
        if (end == first_end && rp_unicode_is_inert(first)) break;
        end += size;
    }
    const utf8proc_property_t *property = utf8proc_get_property(first);
    const bool decomposes = property->decomp_seqindex != UINT16_MAX && property->decomp_type == 0;
    *may_change =
        end > first_end || (first >= FIRST_MARK && decomposes && !rp_unicode_is_inert(first));
    return end;
}

static void copy_unchanged(rp_marked_text text, size_t begin, size_t end,
                           rp_normalizer_scratch *scratch) {
    rp_buffer_append(&scratch->text, text.text + begin, end - begin);
    if (text.plain) rp_buffer_append(&scratch->plain, text.plain + begin, end - begin);
}

/* Writes nothing if the text is in that form already. */
static rp_status apply_nfc(rp_marked_text in, rp_normalizer_scratch *scratch, rp_error *err) {
    size_t copied = 0;
    for (size_t begin = 0, end; begin < in.size; begin = end) {
        const size_t n_ascii = rp_utf8_ascii_prefix(in.text + begin, in.size - begin);
        if (n_ascii > 0) begin += n_ascii - 1; /* marks may follow the last */
        bool may_change;
        end = cluster_end(in, begin, &may_change);
        if (!may_change) continue;
        size_t size;
        const char *normal = normalize_cluster(in.text + begin, end - begin, scratch, &size);
        if (!normal) return rp_no_memory(err);
        if (size == end - begin && memcmp(normal, in.text + begin, size) == 0) continue;
        copy_unchanged(in, copied, begin, scratch);
        rp_buffer_append(&scratch->text, normal, size);
        if (in.plain) rp_marks_carry(in.plain + begin, end - begin, size, &scratch->plain);
        copied = end;
    }
    if (copied > 0) copy_unchanged(in, copied, in.size, scratch);
    return RP_OK;
}

static void apply_prepend(const rp_short_text *prefix, rp_marked_text in,
                          rp_normalizer_scratch *scratch) {
    rp_buffer_append(&scratch->text, prefix->text, prefix->size);
    if (in.plain) rp_marks_carry(in.plain, 1, prefix->size, &scratch->plain);
    copy_unchanged(in, 0, in.size, scratch);
}

static void swap(rp_buffer *a, rp_buffer *b) {
    const rp_buffer first = *a;
    *a = *b;
    *b = first;
}

rp_status rp_normalizer_apply(const rp_normalizer *normalizer, rp_marked_text *text,
                              rp_normalizer_scratch *scratch, rp_error *err) {
    for (size_t i = 0; i < normalizer->n_steps && text->size > 0; i++) {
        const rp_normalizer_step *step = &normalizer->steps[i];
        rp_buffer_truncate(&scratch->text, 0);
        rp_buffer_truncate(&scratch->plain, 0);
        if (step->kind == RP_NORMALIZE_NFC) {
            RP_TRY(apply_nfc(*text, scratch, err));
        } else if (step->kind == RP_NORMALIZE_PREPEND) {
            apply_prepend(&step->replacement.to, *text, scratch);
        } else {
            rp_replacement_apply(&step->replacement, *text, &scratch->text, &scratch->plain);
        }
        if (scratch->text.failed || scratch->plain.failed) return rp_no_memory(err);
        if (scratch->text.size == 0) continue;
        const uint8_t *plain = text->plain ? (const uint8_t *)scratch->plain.data : NULL;
        *text = (rp_marked_text){scratch->text.data, plain, scratch->text.size};
        swap(&scratch->text, &scratch->last_text);
        swap(&scratch->plain, &scratch->last_plain);
    }
    return RP_OK;
}

void rp_normalizer_scratch_free(rp_normalizer_scratch *scratch) {
    rp_buffer_free(&scratch->text);
    rp_buffer_free(&scratch->plain);
    rp_buffer_free(&scratch->last_text);
    rp_buffer_free(&scratch->last_plain);
    rp_free(scratch->codes);
    *scratch = (rp_normalizer_scratch){0};
}
