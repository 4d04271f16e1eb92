/* A config that is accepted keeps the promises of config.h. One object serves as both files. */
#include "arch/promises.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_json *json;
    rp_config config;
    rp_error error;
    if (rp_json_parse((const char *)data, size, RP_JSON_FILE, &json, &error) != RP_OK) return 0;
    if (rp_config_parse(json, json, &config, &error) == RP_OK) check_config(&config);
    rp_json_free(&json);
    return 0;
}
