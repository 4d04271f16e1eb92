/* cli/flag_value.c: the text of one flag's value, checked and stored. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "backend/device.h"
#include "base/alloc.h"
#include "cli/flags.h"

bool rp_flag_spells(const char *text, size_t size, const char *name, bool any_case) {
    if (strlen(name) != size) return false;
    for (size_t i = 0; i < size; i++) {
        const int given = any_case ? tolower((unsigned char)text[i]) : text[i];
        if ((given == '_' ? '-' : given) != (name[i] == '_' ? '-' : name[i])) return false;
    }
    return true;
}

bool rp_flag_lists(const rp_flag *flag, const rp_flag_choice *choice) {
    return choice == flag->choices || choice->value != choice[-1].value;
}

void rp_flag_write_choices(const rp_flag *flag, rp_buffer *out) {
    const char *held = NULL, *separator = "";
    for (const rp_flag_choice *choice = flag->choices; choice->name; choice++) {
        if (!rp_flag_lists(flag, choice)) continue;
        if (held) {
            rp_buffer_printf(out, "%s%s", separator, held);
            separator = ", ";
        }
        held = choice->name;
    }
    if (held) rp_buffer_printf(out, "%s%s", *separator ? " or " : "", held);
}

static rp_status parse_choice(const rp_flag *flag, const char *text, size_t size, int32_t *out,
                              rp_error *err) {
    for (const rp_flag_choice *choice = flag->choices; choice->name; choice++) {
        if (!rp_flag_spells(text, size, choice->name, true)) continue;
        *out = choice->value;
        return RP_OK;
    }
    rp_buffer choices = {0};
    rp_flag_write_choices(flag, &choices);
    rp_error_set(err, "'%.*s' is not a choice; use %s", (int)size, text,
                 rp_buffer_string(&choices));
    rp_buffer_free(&choices);
    return RP_INVALID;
}

static rp_status parse_int(const rp_flag *flag, const char *text, size_t size, int32_t *out,
                           rp_error *err) {
    char *end;
    const double value =
        fmin((double)strtoll(text, &end, 10), flag->lowers ? flag->most : INFINITY);
    if (!isdigit((unsigned char)*text) || end != text + size || value < flag->least ||
        value > flag->most) {
        return rp_fail(err, RP_INVALID, "'%.*s' is not a whole number from %.0f to %.0f", (int)size,
                       text, flag->least, flag->most);
    }
    *out = (int32_t)value;
    return RP_OK;
}

static rp_status parse_item(const rp_flag *flag, const char *text, size_t size, int32_t *out,
                            rp_error *err) {
    return (flag->choices ? parse_choice : parse_int)(flag, text, size, out, err);
}

static rp_status parse_list(const rp_flag *flag, const char *text, rp_ints *out, rp_error *err) {
    rp_ints list = {0};
    for (;; text++) {
        const size_t size = strcspn(text, ",");
        int32_t value;
        RP_TRY(parse_item(flag, text, size, &value, err));
        if (!rp_ints_has(&list, value)) {
            if (list.count == RP_MAX_LIST) {
                return rp_fail(err, RP_INVALID, "it takes at most %d values", RP_MAX_LIST);
            }
            list.items[list.count++] = value;
        }
        text += size;
        if (!*text) break;
    }
    *out = list;
    return RP_OK;
}

static rp_status parse_float(const rp_flag *flag, const char *text, rp_maybe_float *out,
                             rp_error *err) {
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= flag->least && value <= flag->most)) {
        return rp_fail(err, RP_INVALID, "'%s' is not a number from %g to %g", text, flag->least,
                       flag->most);
    }
    *out = (rp_maybe_float){true, (float)value};
    return RP_OK;
}

static rp_status parse_seed(const char *text, rp_maybe_seed *out, rp_error *err) {
    char *end;
    errno = 0;
    const uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno) {
        return rp_fail(err, RP_INVALID, "'%s' is not a whole number from 0 to 2^64 - 1", text);
    }
    *out = (rp_maybe_seed){true, value};
    return RP_OK;
}

/* The power of two that a unit such as "M", "MB" or "MiB" stands for, or -1. */
static int unit_exponent(const char *unit) {
    static const char letters[] = "BKMGT";
    if (!*unit) return 30;
    const char *letter = strchr(letters, toupper((unsigned char)*unit));
    if (!letter) return -1;
    const bool spelled_out = strcasecmp(unit + 1, "B") == 0 || strcasecmp(unit + 1, "iB") == 0;
    return !unit[1] || (letter > letters && spelled_out) ? 10 * (int)(letter - letters) : -1;
}

static rp_status parse_size(const char *text, uint64_t *out, rp_error *err) {
    char *end;
    const double number = strtod(text, &end);
    const int exponent = unit_exponent(end);
    if (end == text || end != text + strspn(text, "0123456789.") || exponent < 0) {
        return rp_fail(err, RP_INVALID, "'%s' is not a size such as 512M or 1.5G", text);
    }
    const double bytes = ldexp(number, exponent);
    if (bytes < 1) return rp_fail(err, RP_INVALID, "the size must be more than 0");
    if (bytes > 0x1p46) {
        return rp_fail(err, RP_INVALID, "'%s' is more than 64T (a bare number is GiB)", text);
    }
    *out = (uint64_t)bytes;
    return RP_OK;
}

rp_status rp_texts_push(rp_texts *texts, const char *text, rp_error *err) {
    if (!rp_grow(&texts->items, &texts->capacity, texts->count + 1, sizeof *texts->items)) {
        return rp_no_memory(err);
    }
    texts->items[texts->count++] = text;
    return RP_OK;
}

rp_status rp_flag_set(const rp_flag *flag, const char *text, rp_options *options, rp_error *err) {
    void *member = (char *)options + flag->offset;
    const bool is_text = flag->kind == RP_FLAG_TEXT || flag->kind == RP_FLAG_TEXTS;
    if (is_text && !*text && flag->least >= 0) {
        return rp_fail(err, RP_INVALID, "the value is empty");
    }
    switch (flag->kind) {
    case RP_FLAG_SWITCH: *(bool *)member = true; break;
    case RP_FLAG_TEXT: *(const char **)member = text; break;
    case RP_FLAG_TEXTS: return rp_texts_push(member, text, err);
    case RP_FLAG_INT:
    case RP_FLAG_CHOICE: return parse_item(flag, text, strlen(text), member, err);
    case RP_FLAG_INTS:
    case RP_FLAG_CHOICES: return parse_list(flag, text, member, err);
    case RP_FLAG_FLOAT: return parse_float(flag, text, member, err);
    case RP_FLAG_SEED: return parse_seed(text, member, err);
    case RP_FLAG_SIZE: return parse_size(text, member, err);
    case RP_FLAG_DEVICE: return rp_device_parse(text, member, err);
    }
    return RP_OK;
}
