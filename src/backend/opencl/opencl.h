/* backend/opencl/opencl.h: the operations of backend.h on an OpenCL device. */
#ifndef RP_BACKEND_OPENCL_OPENCL_H
#define RP_BACKEND_OPENCL_OPENCL_H

#include "backend/backend.h"

typedef struct rp_opencl rp_opencl;

/* Takes the shape and the options from `host`, which must outlive it. */
rp_status rp_opencl_create(rp_runner *host, rp_opencl **out, rp_error *err);
void rp_opencl_free(rp_opencl **device);

const rp_backend_device *rp_opencl_describe(const rp_opencl *device);
const char *rp_opencl_fault(const rp_opencl *device);

rp_status rp_opencl_upload_linear(rp_opencl *device, rp_linear *linear, rp_error *err);
rp_status rp_opencl_upload_attention(rp_opencl *device, rp_attention_layer *layer, rp_error *err);

uint64_t rp_opencl_room_for_pages(const rp_opencl *device);
rp_status rp_opencl_reserve_pages(rp_opencl *device, int32_t n_pages, rp_error *err);
void rp_opencl_copy_page(rp_opencl *device, int32_t to, int32_t from);
bool rp_opencl_read_page(rp_opencl *device, int32_t page, void *bytes);
void rp_opencl_write_page(rp_opencl *device, int32_t page, const void *bytes);

/* Takes over the step that the host has begun. Until rp_opencl_end, the operations only queue work.
 */
void rp_opencl_begin(rp_opencl *device);
void rp_opencl_linear(rp_opencl *device, const rp_linear *linear);
void rp_opencl_store(rp_opencl *device, const rp_attention_layer *layer);
void rp_opencl_observe(rp_opencl *device, const rp_attention_layer *layer);
void rp_opencl_attend(rp_opencl *device, const rp_attention_layer *layer);
int32_t rp_opencl_keep_outputs(rp_opencl *device);
void rp_opencl_end(rp_opencl *device);

/* Into the host's RP_LOGITS. */
void rp_opencl_logits(rp_opencl *device, const rp_linear *head, int32_t first, int32_t count);

#endif
