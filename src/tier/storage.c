#include "tier/storage.h"

#include <string.h>
#include <time.h>

enum { DIGITS = RP_DIGEST_HEX_SIZE - 1 };

static const char HEX[] = "0123456789abcdef", ENDINGS[2][6] = {".page", ".mark"};

rp_stored_text rp_stored_spell(const rp_stored *item) {
    rp_stored_text out;
    rp_digest_hex(&item->name, out.text);
    memcpy(out.text + DIGITS, ENDINGS[item->is_mark], sizeof ENDINGS[0]);
    return out;
}

bool rp_stored_parse(const char *text, rp_stored *out) {
    if (strspn(text, HEX) != DIGITS) return false;
    for (size_t i = 0; i < sizeof out->name.bytes; i++) {
        out->name.bytes[i] =
            (uint8_t)(16 * (strchr(HEX, text[2 * i]) - HEX) + (strchr(HEX, text[2 * i + 1]) - HEX));
    }
    out->is_mark = strcmp(text + DIGITS, ENDINGS[true]) == 0;
    return out->is_mark || strcmp(text + DIGITS, ENDINGS[false]) == 0;
}

int64_t rp_stored_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void rp_storage_free(rp_storage **store) {
    if (*store) (*store)->kind->destroy(*store);
    *store = NULL;
}
