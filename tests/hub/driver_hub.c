/* driver_hub MODEL [--refresh] [--chat] [--cache FOLDER] [--fail-after N]: prints the model's
 * folder. Only with --chat must it be a model that runs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "hub/hub.h"

int main(int count, char **arguments) {
    if (count < 2) return 2;
    rp_hub_options options = {0};
    for (int i = 2; i < count; i++) {
        if (strcmp(arguments[i], "--refresh") == 0) {
            options.refresh = true;
        } else if (strcmp(arguments[i], "--chat") == 0) {
            options.use = RP_USE_CHAT;
        } else if (strcmp(arguments[i], "--cache") == 0 && i + 1 < count) {
            options.cache_folder = arguments[++i];
        } else if (strcmp(arguments[i], "--fail-after") == 0 && i + 1 < count) {
            rp_alloc_fail_after(strtol(arguments[++i], NULL, 10));
        } else {
            return 2;
        }
    }
    rp_path folder;
    rp_error error;
    if (rp_hub_resolve(arguments[1], &options, &folder, &error) != RP_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    puts(folder.text);
    return 0;
}
