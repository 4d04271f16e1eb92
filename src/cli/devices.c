/* cli/devices.c: `reprise devices`. */
#include <stdio.h>

#include "backend/device.h"
#include "cli/commands.h"
#include "service/machine.h"
#include "terminal/terminal.h"

#define NAMES "%-18s"

static void print_cpu(void) {
    char name[128];
    const int n_threads = rp_default_threads();
    rp_machine_cpu_name("", name, sizeof name);
    printf(NAMES "%s, %s, %d thread%s, %s\n", "cpu", name, rp_isa_name(rp_isa_best()), n_threads,
           n_threads == 1 ? "" : "s", rp_format_size(rp_machine_memory("")).text);
}

static void print_device(const rp_device_info *info, int32_t index, int32_t gpu_index) {
    char names[32];
    const int size = snprintf(names, sizeof names, "opencl:%d", index);
    if (info->is_gpu) snprintf(names + size, sizeof names - (size_t)size, ", gpu.%d", gpu_index);
    printf(NAMES "%s (%s, driver %s), %s", names, info->name, info->platform, info->driver,
           rp_format_size(info->memory).text);
    if (info->defect) {
        printf("; cannot run a model: %s", info->defect);
    } else if (!info->claims_exact) {
        printf("; rounds otherwise than the CPU");
    }
    printf("\n");
}

rp_exit rp_command_devices(const rp_options *options, rp_error *err) {
    (void)options;
    print_cpu();
    rp_device_info infos[RP_MAX_DEVICES];
    int32_t count;
    if (rp_devices_list(infos, &count, err) != RP_OK)
        printf("No other device: %s.\n", err->message);
    for (int32_t i = 0, n_gpus = 0; i < count; n_gpus += infos[i++].is_gpu)
        print_device(&infos[i], i, n_gpus);
    return RP_EXIT_OK;
}
