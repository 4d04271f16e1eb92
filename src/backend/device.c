#include "backend/device.h"

#include <string.h>
#include <strings.h>

rp_status rp_device_parse(const char *text, rp_device_id *out, rp_error *err) {
    static const char *const names[] = {
        [RP_DEVICE_CPU] = "cpu", [RP_DEVICE_GPU] = "gpu", [RP_DEVICE_OPENCL] = "opencl"};
    const size_t size = strcspn(text, ".:");
    const char *digits = text + size + (text[size] != '\0');
    const size_t n_digits = strspn(digits, "0123456789");
    const bool is_numbered = n_digits >= 1 && n_digits <= 4 && digits[n_digits] == '\0';
    for (size_t kind = 0; kind < RP_COUNT(names); kind++) {
        if (size != strlen(names[kind]) || strncasecmp(text, names[kind], size) != 0) continue;
        if (text[size] && (!is_numbered || kind == RP_DEVICE_CPU)) break;
        *out = (rp_device_id){(rp_device_kind)kind, 0};
        for (size_t i = 0; i < n_digits; i++) out->index = 10 * out->index + digits[i] - '0';
        return RP_OK;
    }
    return rp_fail(err, RP_INVALID, "'%.40s' is not a device; use cpu, gpu, gpu.N or opencl:N",
                   text);
}
