#include "tokenizer/splitter.h"

#include <string.h>

#include "base/utf8.h"
#include "tokenizer/part.h"
#include "tokenizer/unicode.h"

/* The steps that change the text must come last. */
static rp_status check_open(const rp_splitter *splitter, rp_error *err) {
    const size_t count = splitter->n_steps;
    const bool has_metaspace = count > 0 && splitter->steps[count - 1].kind == RP_SPLIT_METASPACE;
    if (!has_metaspace && !splitter->is_byte_level) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED, "a step after '%s' is not supported",
                   has_metaspace ? "Metaspace" : "ByteLevel");
}

static rp_status add_step(rp_splitter *splitter, rp_split_kind kind, rp_split_step **out,
                          rp_error *err) {
    RP_TRY(check_open(splitter, err));
    if (splitter->n_steps == RP_MAX_SPLIT_STEPS) {
        return rp_fail(err, RP_UNSUPPORTED, "there are over %d steps", RP_MAX_SPLIT_STEPS);
    }
    *out = &splitter->steps[splitter->n_steps++];
    (*out)->kind = kind;
    return RP_OK;
}

static rp_status load_digits(void *splitter, const rp_json *part, rp_error *err) {
    rp_split_step *step;
    RP_TRY(add_step(splitter, RP_SPLIT_DIGITS, &step, err));
    return rp_json_field_bool(part, "individual_digits", &step->individual_digits, err);
}

static rp_status load_split(void *splitter, const rp_json *part, rp_error *err) {
    const char *behavior = "";
    bool invert = false;
    RP_TRY(rp_json_field_string(part, "behavior", &behavior, NULL, err));
    RP_TRY(rp_json_field_bool(part, "invert", &invert, err));
    const bool removes = strcmp(behavior, "Removed") == 0;
    const bool previous = strcmp(behavior, "MergedWithPrevious") == 0;
    const bool next = strcmp(behavior, "MergedWithNext") == 0;
    if (!removes && !previous && !next && strcmp(behavior, "Isolated") != 0) {
        return rp_fail(err, RP_UNSUPPORTED, "the behavior '%s' is not supported", behavior);
    }
    const rp_json *pattern = rp_json_get(part, "pattern"), *regex = rp_json_get(pattern, "Regex");
    size_t size;
    const char *source = rp_json_string(regex ? regex : rp_json_get(pattern, "String"), &size);
    if (!source) return rp_fail(err, RP_INVALID, "'pattern' must hold a 'Regex' or a 'String'");

    rp_split_step *step;
    RP_TRY(add_step(splitter, RP_SPLIT_PATTERN, &step, err));
    step->is_literal = !regex;
    step->ascii = regex ? rp_ascii_rules_for(source) : NULL;
    step->drops_matches = removes && !invert;
    step->drops_gaps = removes && invert;
    step->joins_previous = invert ? next : previous;
    step->joins_next = invert ? previous : next;
    return rp_pattern_create(source, size, step->is_literal, &step->pattern, err);
}

static rp_status load_metaspace(void *splitter, const rp_json *part, rp_error *err) {
    rp_split_step *step;
    RP_TRY(add_step(splitter, RP_SPLIT_METASPACE, &step, err));
    return rp_metaspace_load(&step->metaspace, part, err);
}

/* Its change of alphabet is undone in the vocabulary instead. */
static rp_status load_byte_level(void *stage, const rp_json *part, rp_error *err) {
    rp_splitter *splitter = stage;
    if (splitter->is_byte_level) return rp_fail(err, RP_UNSUPPORTED, "it may come only once");
    bool add_prefix_space = true, use_regex = true;
    RP_TRY(rp_json_field_bool(part, "add_prefix_space", &add_prefix_space, err));
    RP_TRY(rp_json_field_bool(part, "use_regex", &use_regex, err));
    RP_TRY(check_open(splitter, err));
    rp_split_step *step;
    if (add_prefix_space) RP_TRY(add_step(splitter, RP_SPLIT_PREFIX_SPACE, &step, err));
    if (use_regex) {
        RP_TRY(add_step(splitter, RP_SPLIT_PATTERN, &step, err));
        step->ascii = rp_ascii_rules_for(rp_gpt2_pattern);
        RP_TRY(rp_pattern_create(rp_gpt2_pattern, strlen(rp_gpt2_pattern), false, &step->pattern,
                                 err));
    }
    splitter->is_byte_level = true;
    return RP_OK;
}

rp_status rp_splitter_load(rp_splitter *splitter, const rp_json *definition, rp_error *err) {
    static const rp_part_type types[] = {{"ByteLevel", load_byte_level},
                                         {"Digits", load_digits},
                                         {"Metaspace", load_metaspace},
                                         {"Split", load_split},
                                         {NULL, NULL}};
    RP_TRY(rp_part_load(definition, "pre_tokenizer", "pretokenizers", types, splitter, err));
    for (size_t i = 0; i < splitter->n_steps; i++) {
        splitter->has_regex |= splitter->steps[i].pattern && !splitter->steps[i].is_literal;
    }
    return RP_OK;
}

void rp_splitter_free(rp_splitter *splitter) {
    for (size_t i = 0; i < splitter->n_steps; i++) rp_pattern_free(&splitter->steps[i].pattern);
    splitter->n_steps = 0;
}

typedef struct {
    const char *text;
    const char *for_patterns; /* the same, through rp_unicode_for_patterns */
    size_t size;
} fragment;

typedef struct {
    const rp_split_step *end;
    const char *start; /* of the whole text, or NULL if that lies before an added token */
    rp_split_state *state;
    rp_error *err;
} walk;

static rp_status split(const walk *w, const rp_split_step *step, fragment whole);

/* Hands a part of the fragment to the step that follows. */
static inline rp_status pass_on(const walk *w, const rp_split_step *step, fragment whole,
                                size_t begin, size_t end) {
    if (begin == end) return RP_OK;
    if (step + 1 == w->end) { /* once for each word, so it is spared the call of split() */
        w->state->sink(w->state->context, whole.text + begin, end - begin);
        return RP_OK;
    }
    return split(w, step + 1,
                 (fragment){whole.text + begin, whole.for_patterns + begin, end - begin});
}

/* Passes over ASCII that holds no digit, eight bytes at a time. The last byte is never passed. */
static size_t skip_to_digits(fragment whole, size_t at) {
    const uint64_t each = 0x0101010101010101U;
    for (uint64_t bytes; at + sizeof bytes < whole.size; at += sizeof bytes) {
        memcpy(&bytes, whole.text + at, sizeof bytes);
        const uint64_t digits = (bytes + (0x80 - '0') * each) & ~(bytes + (0x7F - '9') * each);
        if ((bytes | digits) & 0x80 * each) break;
    }
    return at;
}

static rp_status split_digits(const walk *w, const rp_split_step *step, fragment whole) {
    size_t begin = 0;
    bool after_digit = false;
    for (size_t at = 0, size; at < whole.size; at += size) {
        if (!after_digit) at = skip_to_digits(whole, at);
        int32_t code = (uint8_t)whole.text[at];
        bool is_digit = code >= '0' && code <= '9';
        size = 1;
        if (code >= 0x80) {
            size = rp_utf8_decode(whole.text + at, whole.size - at, &code);
            is_digit = rp_unicode_is_number(code);
        }
        if (is_digit != after_digit || (is_digit && step->individual_digits)) {
            RP_TRY(pass_on(w, step, whole, begin, at));
            begin = at;
        }
        after_digit = is_digit;
    }
    return pass_on(w, step, whole, begin, whole.size);
}

static rp_status split_pattern(const walk *w, const rp_split_step *step, fragment whole) {
    const char *subject = step->is_literal ? whole.text : whole.for_patterns;
    for (size_t from = 0, done = 0, last_end = SIZE_MAX; done < whole.size;) {
        size_t begin = from, end = from;
        if (step->ascii) end += rp_ascii_match(step->ascii, subject + from, whole.size - from);
        if (end == begin) {
            RP_TRY(rp_pattern_find(step->pattern, w->state->searcher, subject, whole.size, from,
                                   &begin, &end, w->err));
        }
        if (end != last_end || end == whole.size) { /* no empty match counts right after another */
            const size_t cut = step->joins_previous ? end : begin;
            if (!step->drops_gaps) RP_TRY(pass_on(w, step, whole, done, cut));
            done = step->joins_next && end < whole.size ? begin : end;
            if (!step->drops_matches) RP_TRY(pass_on(w, step, whole, cut, done));
        }
        from = last_end = end;
        if (begin == end && end < whole.size) { /* an empty match must not be found again */
            int32_t code;
            from += rp_utf8_decode(whole.text + end, whole.size - end, &code);
        }
    }
    return RP_OK;
}

static const char *with_space(rp_buffer *buffer, const char *text, size_t size) {
    rp_buffer_truncate(buffer, 0);
    rp_buffer_byte(buffer, ' ');
    rp_buffer_append(buffer, text, size);
    return buffer->failed ? NULL : buffer->data;
}

static rp_status prefix_space(const walk *w, const rp_split_step *step, fragment whole) {
    if (whole.text[0] == ' ') return split(w, step + 1, whole);
    const fragment spaced = {
        with_space(&w->state->spaced, whole.text, whole.size),
        with_space(&w->state->spaced_stand_ins, whole.for_patterns, whole.size), whole.size + 1};
    return spaced.text && spaced.for_patterns ? split(w, step + 1, spaced) : rp_no_memory(w->err);
}

static bool starts_with(const char *text, size_t size, const rp_short_text *start) {
    return size >= start->size && memcmp(text, start->text, start->size) == 0;
}

static bool needs_prefix(const rp_metaspace *metaspace, fragment whole, bool is_first) {
    if (metaspace->prepend == RP_PREPEND_GGUF && is_first) return true;
    if (metaspace->prepend == RP_PREPEND_NEVER) return false;
    if (metaspace->prepend == RP_PREPEND_FIRST && !is_first) return false;
    return whole.text[0] != ' ' && !starts_with(whole.text, whole.size, &metaspace->spaces.to);
}

/* It is the last step, so its fragments are words. */
static rp_status split_metaspace(const walk *w, const rp_split_step *step, fragment whole) {
    const rp_metaspace *metaspace = &step->metaspace;
    const rp_short_text *mark = &metaspace->spaces.to;
    rp_buffer *spaced = &w->state->spaced;
    rp_buffer_truncate(spaced, 0);
    if (needs_prefix(metaspace, whole, whole.text == w->start)) {
        rp_buffer_append(spaced, mark->text, mark->size);
    }
    const rp_marked_text text = {whole.text, NULL, whole.size};
    rp_replacement_apply(&metaspace->spaces, text, spaced, NULL);
    if (spaced->failed) return rp_no_memory(w->err);

    size_t begin = 0;
    for (size_t at = 1; metaspace->split && at < spaced->size; at++) {
        if (spaced->data[at] == mark->text[0] &&
            starts_with(spaced->data + at, spaced->size - at, mark)) {
            w->state->sink(w->state->context, spaced->data + begin, at - begin);
            begin = at;
        }
    }
    w->state->sink(w->state->context, spaced->data + begin, spaced->size - begin);
    return RP_OK;
}

static rp_status split(const walk *w, const rp_split_step *step, fragment whole) {
    static rp_status (*const kinds[])(const walk *, const rp_split_step *, fragment) = {
        [RP_SPLIT_DIGITS] = split_digits,
        [RP_SPLIT_PATTERN] = split_pattern,
        [RP_SPLIT_PREFIX_SPACE] = prefix_space,
        [RP_SPLIT_METASPACE] = split_metaspace,
    };
    if (step != w->end) return kinds[step->kind](w, step, whole);
    w->state->sink(w->state->context, whole.text, whole.size);
    return RP_OK;
}

rp_status rp_splitter_apply(const rp_splitter *splitter, const char *text, size_t size,
                            bool is_first, rp_split_state *state, rp_error *err) {
    if (size == 0) return RP_OK;
    fragment whole = {text, text, size};
    if (splitter->has_regex)
        whole.for_patterns = rp_unicode_for_patterns(text, size, &state->stand_ins);
    if (!whole.for_patterns) return rp_no_memory(err);
    const walk w = {splitter->steps + splitter->n_steps, is_first ? text : NULL, state, err};
    return split(&w, splitter->steps, whole);
}

void rp_split_state_free(rp_split_state *state) {
    rp_searcher_free(&state->searcher);
    rp_buffer_free(&state->stand_ins);
    rp_buffer_free(&state->spaced);
    rp_buffer_free(&state->spaced_stand_ins);
}
