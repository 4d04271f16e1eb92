#include "backend/ways.h"

#include <string.h>

#include "backend/device.h"
#include "base/alloc.h"

rp_backend_options ways[RP_ISA_COUNT + 1];
int n_ways;
bool on_cpu;
uint64_t seed = 1;

static void add_way(rp_device_id device, rp_isa isa, int n_threads) {
    ways[n_ways++] = (rp_backend_options){
        .isa = isa, .n_threads = n_threads, .max_batch_tokens = MAX_ROWS, .device = device};
}

bool find_ways(int argc, char **argv) {
    rp_device_id device;
    if (rp_device_parse(argc > 1 ? argv[1] : "cpu", &device, NULL) != RP_OK) return false;
    on_cpu = device.kind == RP_DEVICE_CPU;
    for (rp_isa isa = 0; on_cpu && isa < RP_ISA_COUNT; isa++) {
        if (rp_isa_present(isa)) add_way(device, isa, isa == RP_ISA_SCALAR ? 1 : 2);
    }
    add_way(device, rp_isa_best(), 7);
    return true;
}

static void *held[1024];
static size_t n_held;

void *hold(size_t count, size_t size) {
    assert_true(n_held < RP_COUNT(held));
    return held[n_held++] = rp_alloc(count, size);
}

int release(void **state) {
    (void)state;
    while (n_held > 0) rp_free(held[--n_held]);
    return 0;
}

rp_rows random_rows(int32_t n_rows, int32_t width) {
    const size_t stride = rp_rows_stride(width);
    const rp_rows rows = {hold((size_t)n_rows * stride, sizeof(float)), stride};
    for (int32_t i = 0; i < n_rows * width; i++)
        rp_row(&rows, i / width)[i % width] = random_normal(&seed);
    return rows;
}

void put(rp_runner *runner, int32_t buffer, rp_rows rows, int32_t n_rows) {
    memcpy(rp_runner_rows(runner, buffer).data, rows.data, n_rows * rows.stride * sizeof(float));
    rp_runner_write(runner, buffer, n_rows);
    rp_runner_wait(runner);
}

void expect(rp_runner *runner, int32_t buffer, rp_rows want, int32_t n_rows) {
    const rp_rows got = rp_runner_read(runner, buffer, n_rows);
    assert_memory_equal(got.data, want.data, n_rows * want.stride * sizeof(float));
}
