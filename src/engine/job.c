#include "engine/job.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

void rp_job_destroy(rp_job *job) {
    while (job->events.first) {
        rp_event_node *node = job->events.first;
        job->events.first = node->next;
        rp_free(node);
    }
    for (int i = 0; i < 2; i++) {
        if (job->pipe[i] >= 0) close(job->pipe[i]);
    }
    rp_chain_close(&job->tiering.chain);
    rp_free(job->taken);
    rp_free(job->sequences);
    rp_grammar_free(&job->grammar);
    rp_job_media_free(&job->media);
    rp_free((void *)job->request.prompt);
    rp_free((void *)job->request.sampling.bias);
    rp_free((void *)job->request.stops);
    rp_free(job);
}

static void append(rp_event_list *list, rp_event_list more) {
    if (!more.first) return;
    *(list->first ? &list->last->next : &list->first) = more.first;
    list->last = more.last;
    list->count += more.count;
}

bool rp_job_emit(rp_job *job, const rp_event *event) {
    rp_event_node *node = rp_alloc(1, sizeof *node + event->text_size + 1);
    if (!node) return false;
    node->event = *event;
    node->event.text = node->text;
    if (event->text_size) memcpy(node->text, event->text, event->text_size);
    append(&job->fresh, (rp_event_list){node, node, 1});
    return true;
}

void rp_job_publish(rp_job *job) {
    const rp_progress *old = &job->published.progress, *now = &job->current.progress;
    const bool changed = job->fresh.first || job->current.ended || now->done != old->done ||
                         now->started != old->started;
    append(&job->events, job->fresh);
    job->fresh = (rp_event_list){0};
    job->published = job->current;
    /* The pipe never holds more than this byte, so neither end can block. */
    if (changed && !job->signalled) job->signalled = write(job->pipe[1], "", 1) == 1;
}

static bool take_event(rp_job *job, rp_event *event) {
    if (job->events.first) {
        if (job->events.count-- == RP_FULL_QUEUE) rp_monitor_wake(job->monitor);
        job->taken = job->events.first;
        job->events.first = job->taken->next;
        *event = job->taken->event;
        return true;
    }
    /* An error takes no memory, since the lack of it may be the error. */
    if (job->published.status != RP_OK && !job->error_taken) {
        job->error_taken = true;
        *event = (rp_event){.type = RP_EVENT_ERROR,
                            .status = job->published.status,
                            .text = job->published.message,
                            .text_size = strlen(job->published.message)};
        return true;
    }
    char byte;
    if (job->signalled) job->signalled = read(job->pipe[0], &byte, 1) != 1;
    return false;
}

bool rp_job_next(rp_job *job, rp_event *event) {
    rp_free(job->taken);
    job->taken = NULL;
    pthread_mutex_lock(&job->monitor->lock);
    const bool found = take_event(job, event);
    pthread_mutex_unlock(&job->monitor->lock);
    return found;
}

bool rp_job_done(rp_job *job) {
    pthread_mutex_lock(&job->monitor->lock);
    const bool done = job->published.ended && !job->events.first &&
                      (job->published.status == RP_OK || job->error_taken);
    pthread_mutex_unlock(&job->monitor->lock);
    return done;
}

int rp_job_fd(const rp_job *job) {
    return job->pipe[0];
}

rp_progress rp_job_progress(rp_job *job) {
    pthread_mutex_lock(&job->monitor->lock);
    const rp_progress progress = job->published.progress;
    pthread_mutex_unlock(&job->monitor->lock);
    return progress;
}

void rp_job_free(rp_job **job) {
    rp_job *j = *job;
    if (!j) return;
    *job = NULL;
    rp_monitor *monitor = j->monitor;
    pthread_mutex_lock(&monitor->lock);
    const bool ended = j->published.ended;
    j->abandoned = true;
    if (!ended) rp_monitor_wake(monitor);
    pthread_mutex_unlock(&monitor->lock);
    if (ended) rp_job_destroy(j);
}
