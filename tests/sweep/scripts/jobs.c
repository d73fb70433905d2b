/* A tool's jobs at the owner's frame points. The library's calls would wait for each other, so
 * these steps send the requests one by one. */
#include "client/space/space.h"
#include "tests/support/guest.h"
#include "tests/sweep/digest.h"
#include "tests/sweep/script.h"

enum {
    STEPPED_FRAMES = 3
};

static uint32_t space;
static uint64_t frame;
static bool is_held;
/* 0 for a job that has not been submitted, or has been ended. */
static struct tickets {
    uint32_t pause, step, access_list;
} tickets;

static void begin(void)
{
    heapd_space *made = space_create(client, "game", HEAPD_PROFILE_HLE, 0);

    /* An owner that keeps no time never becomes idle, however long the steps take. */
    made->exchange->seen_ms = 0;
    space = made->id;
    must_open(peer, "game", 0);
    frame = 0;
    is_held = false;
    tickets = (struct tickets){0};
}

static uint64_t job_digest(uint32_t ticket)
{
    const Heapd__JobStatus *status;

    if (!ticket)
        return 0;
    OK(script_request(peer, BODY(JOB), &(Heapd__Job){.space = space, .ticket = ticket},
                      HEAPD__REPLY__BODY_JOB, &status));
    return DIGEST_OF(ticket, status->done != 0, status->error, status->frame);
}

static uint64_t jobs_digest(void)
{
    return job_digest(tickets.pause) + job_digest(tickets.step) + job_digest(tickets.access_list) +
           is_held;
}

static int submit(Heapd__SubmitJob job, uint32_t *ticket)
{
    const Heapd__JobStatus *status;

    job.space = space;

    int error = script_request(peer, BODY(SUBMIT_JOB), &job, HEAPD__REPLY__BODY_JOB, &status);
    if (!error)
        *ticket = status->ticket;
    return error;
}

static int job_act(uint32_t ticket, Heapd__JobAction action)
{
    return script_request(peer, BODY(JOB),
                          &(Heapd__Job){.space = space, .ticket = ticket, .action = action},
                          HEAPD__REPLY__BODY__NOT_SET, NULL);
}

static int frame_report(uint64_t count)
{
    const Heapd__Orders *orders;
    int error = script_request(client, BODY(FRAME), &(Heapd__Frame){.space = space, .frame = count},
                               HEAPD__REPLY__BODY_ORDERS, &orders);

    if (!error) {
        frame = count;
        is_held = orders->hold;
    }
    return error;
}

static int end_frame(void)
{
    return frame_report(frame + 1);
}

static int ask_again(void)
{
    return frame_report(frame);
}

static int submit_pause(void)
{
    return submit((Heapd__SubmitJob){.kind = HEAPD__JOB_KIND__JOB_PAUSE}, &tickets.pause);
}

static int submit_step(void)
{
    return submit((Heapd__SubmitJob){.kind = HEAPD__JOB_KIND__JOB_STEP, .frames = STEPPED_FRAMES},
                  &tickets.step);
}

/* It expects zero where it then writes, so it would fail if it ran twice. */
static int submit_access_list(void)
{
    uint32_t accesses[] = {HEAPD_ACCESS_EXPECT, DATA, 1, HEAPD_ACCESS_WRITE, DATA, 1};
    uint8_t bytes[] = {0, 42};

    return submit((Heapd__SubmitJob){.n_accesses = COUNT_OF(accesses),
                                     .accesses = accesses,
                                     .data = {sizeof(bytes), bytes}},
                  &tickets.access_list);
}

static int end_step(void)
{
    int error = job_act(tickets.step, HEAPD__JOB_ACTION__JOB_END);

    if (!error)
        tickets.step = 0;
    return error;
}

static int resume_all(void)
{
    return job_act(0, HEAPD__JOB_ACTION__JOB_RESUME_ALL);
}

SCRIPT(.begin = begin, .digest = jobs_digest,
       STEPS(STEP(submit_pause), STEP(end_frame), STEP(submit_step), STEP(ask_again),
             STEP(end_frame), STEP(submit_access_list), STEP(end_frame), STEP(end_frame),
             STEP(end_step), STEP(resume_all)))
