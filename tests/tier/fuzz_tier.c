/* The input as a URL, as a file's name and as a record. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "tier/record.h"
#include "tier/storage.h"
#include "tier/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
    if (!condition) abort();
}

/* A record that is accepted is exactly what sealing its contents gives. */
static void try_record(const uint8_t *data, size_t size) {
    rp_digest name = {{0}};
    require(!rp_record_open(data, size, &name, size));
    if (size < RP_RECORD_HEADER) return;
    const size_t n_contents = size - RP_RECORD_HEADER;
    uint8_t *sealed = (uint8_t *)rp_copy_text((const char *)data, size);
    memcpy(&name, data + RP_RECORD_HEADER - sizeof name, sizeof name);
    rp_record_seal(sealed, &name, n_contents);
    require(rp_record_open(sealed, size, &name, n_contents) == sealed + RP_RECORD_HEADER);
    require(!rp_record_open(data, size, &name, n_contents) == (memcmp(data, sealed, size) != 0));
    rp_free(sealed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = rp_copy_text((const char *)data, size);
    for (int i = 0; i < 2; i++) {
        rp_valkey_address address;
        if (rp_valkey_url_parse(text, i ? "given" : NULL, &address, NULL) != RP_OK) continue;
        const char *sign = strrchr(text, '@');
        require(address.host[0] && strstr(sign ? sign : text, address.host));
        require(address.port > 0 && address.port < 65536 && address.database >= 0);
        require(strlen(address.user) < sizeof address.user && (!i || address.password[0]));
    }
    rp_stored item;
    if (rp_stored_parse(text, &item)) {
        const rp_stored_text spelt = rp_stored_spell(&item);
        require(strcmp(spelt.text, text) == 0);
    }
    rp_free(text);
    try_record(data, size);
    return 0;
}
