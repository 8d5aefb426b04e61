/* A stand-in for the team, for projected.py. It runs the tasks on one thread and times each. Then
 * it adds to `lf_seconds_saved` how much sooner so many threads would have finished them. */
#pragma once

#define lf_run_team lf_run_real_team
#include LF_REAL_TEAM
#undef lf_run_team

/* To start one thread and let it reach its first task. Each thread starts two more. */
#define START_SECONDS 50e-6

double lf_seconds_saved;

typedef struct {
    lf_team real;
    double task[LF_MAX_TASKS], merge[LF_MAX_TASKS];
} timed_team;

/* Time as it would have passed, so that a team within a task counts with its projection. */
static double projected_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec - lf_seconds_saved;
}

static int timed_run(void *job, lf_member *member, int task)
{
    timed_team *t = job;
    const double start = projected_now();
    const int done = t->real.run(t->real.job, member, task);
    t->task[task] = projected_now() - start;
    return done;
}

static void timed_merge(void *job, lf_member *member, int into, int other)
{
    timed_team *t = job;
    const double start = projected_now();
    t->real.merge(t->real.job, member, into, other);
    t->merge[other] = projected_now() - start;
}

static inline void lf_run_team(lf_team *team)
{
    timed_team t = {*team};
    const int n = team->n_tasks, n_members = team->n_members;
    double free_at[LF_MAX_TASKS] = {0}, done_at[LF_MAX_TASKS], alone = 0;
    team->job = &t, team->run = timed_run, team->merge = timed_merge, team->n_members = 1;
    lf_run_real_team(team);
    for (int k = 1; k < n_members; k++)
        free_at[k] = free_at[(k - 1) / 2] + START_SECONDS;
    for (int task = 0; task < n; task++) { /* each goes to the thread that is free first */
        int first = 0;
        for (int k = 1; k < n_members; k++)
            first = free_at[k] < free_at[first] ? k : first;
        done_at[task] = free_at[first] += t.task[task];
        alone += t.task[task] + t.merge[task];
    }
    for (int half = 1; half < n; half *= 2)
        for (int left = 0, right = half; right < n; left += 2 * half, right += 2 * half)
            done_at[left] = fmax(done_at[left], done_at[right]) + t.merge[right];
    if (n_members > 1)
        lf_seconds_saved += alone - done_at[0];
}
