/* server/openvino.h: the paths that clients of OpenVINO Model Server ask for, into ours. */
#ifndef RP_SERVER_OPENVINO_H
#define RP_SERVER_OPENVINO_H

#include <stdbool.h>

typedef struct {
    char path[128];       /* a longer one is cut, which does not change its route */
    bool allows_comments; /* in a stream */
} rp_translated_path;

/* A path that is not that server's stays as it is. */
rp_translated_path rp_openvino_translate(const char *path);

#endif
