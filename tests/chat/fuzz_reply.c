/* The first byte chooses a form, and the rest is a reply. However it is split, the parts must be
 * the same. */
#include <stdlib.h>

#include "base/utf8.h"
#include "chat/reply_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    const int syntax = (data[0] & 3) + (data[0] & 32 ? RP_CALLS_XML : 0);
    rp_reply_form form =
        rig_form(data[0] & 128 && syntax == 0 ? CLOSED_ARRAY : (rp_call_syntax)syntax);
    form.one_call = data[0] & 4;
    form.show_control = data[0] & 8;
    if (data[0] & 64 && form.format->markers[RP_THINK_OPEN].text) form.thinking = RP_THINKING_OPEN;
    rp_buffer text = {0}, whole = {0}, split = {0};
    rp_utf8_repair(&text, (const char *)data + 1, size - 1);
    if (data[0] & 16) rp_buffer_text(&text, END);
    if (rig_parse(&form, text.data, text.size, text.size, 1, 0, &whole) != RP_OK) abort();
    for (size_t step = 1; step < 8; step += 3) {
        rp_buffer_truncate(&split, 0);
        if (rig_parse(&form, text.data, text.size, 0, step, step - 1, &split) != RP_OK ||
            split.size != whole.size ||
            memcmp(rp_buffer_string(&split), rp_buffer_string(&whole), whole.size) != 0) {
            abort();
        }
    }
    rp_buffer_free(&text);
    rp_buffer_free(&whole);
    rp_buffer_free(&split);
    return 0;
}
