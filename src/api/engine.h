/* api/engine.h: the public engine and prompt. Neither changes once it is made. */
#ifndef RP_API_ENGINE_H
#define RP_API_ENGINE_H

#include "api/model.h"
#include "service/service.h"

struct reprise_engine {
    reprise_model *model;
    rp_service service;
};

struct reprise_prompt {
    reprise_model *model;
    rp_prompt prompt;
};

#endif
