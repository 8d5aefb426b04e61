/* A team of threads that runs numbered tasks without Python, and so without the GIL.
 *
 * Each member starts on its own stretch of the tasks and takes them in order, so that what one task
 * prefetches past its end serves the next. A member that runs out goes to the middle of the longest
 * stretch that is left. Results merge in pairs, up a tree that only the number of tasks decides, so
 * the bits do not depend on who ran what. The member that finishes the second of a pair merges it.
 *
 * The caller is member 0. Each member starts two more, and none outlives the call.
 *
 * Neither the team nor its job may be on the caller's stack. The poll runs signal handlers, and one
 * that switches greenlets puts another stack in that place while the members are at work. */
#pragma once

#include "../api.h"
#include "system.h"

#define LF_MAX_TASKS 256

/* A member that waits for the others yields this often, about a millisecond, before it naps.
 * Waking from a nap takes a tenth of a millisecond in a virtual machine. */
#define LF_YIELDS 2000
#define LF_NAPS_PER_POLL 16

typedef struct lf_team lf_team;

typedef struct {
    lf_team *team;
    int number;
    int64_t products; /* done since the last poll */
} lf_member;

struct lf_team {
    int n_tasks, n_members;
    void *job;
    int (*run)(void *job, lf_member *, int task);       /* returns 0 if it failed or gave up */
    void (*merge)(void *job, lf_member *, int into, int other); /* may be NULL */
    lf_poll poll;                                       /* only member 0 asks it, if it is set */

    int end; /* the earliest task that failed; -1 if the poll said to stop; else n_tasks */
    int running;
    char claimed[LF_MAX_TASKS], half_done[LF_MAX_TASKS];
    lf_cpus cpus;
    lf_member members[LF_MAX_TASKS];
};

#define LF_READ(shared) __atomic_load_n(&(shared), __ATOMIC_SEQ_CST)
#define LF_WAS_SET(flag) __atomic_exchange_n(&(flag), 1, __ATOMIC_SEQ_CST)
#define LF_ADD(shared, amount) __atomic_add_fetch(&(shared), amount, __ATOMIC_SEQ_CST)

static inline void lf_end_at(lf_team *team, int task)
{
    int end = LF_READ(team->end);
    while (task < end && !__atomic_compare_exchange_n(&team->end, &end, task, 0, __ATOMIC_SEQ_CST,
                                                      __ATOMIC_SEQ_CST))
        ;
}

/* Note that so many products were done. Returns whether the task's result is still wanted. */
static inline int lf_carry_on(lf_member *member, int task, int64_t products)
{
    lf_team *team = member->team;
    const int polls = member->number == 0 && team->poll.should_stop;
    if (polls && (member->products += products) >= LF_PRODUCTS_PER_POLL) {
        member->products = 0;
        if (LF_READ(team->end) >= 0 && team->poll.should_stop(team->poll.context))
            lf_end_at(team, -1);
    }
    return task < LF_READ(team->end);
}

/* Claim this task, or else the middle one of the longest free stretch. -1 if none is left. */
static inline int lf_claim(lf_team *team, int task)
{
    while (task >= LF_READ(team->end) || LF_WAS_SET(team->claimed[task])) {
        int longest = 0;
        for (int k = 0, length = 0, end = LF_READ(team->end); k < end; k++) {
            length = LF_READ(team->claimed[k]) ? 0 : length + 1;
            if (length > longest)
                longest = length, task = k - (length - 1) / 2;
        }
        if (!longest)
            return -1;
    }
    return task;
}

/* Each pair is known by the first task of its right half, and its result by that of its left. */
static inline void lf_merge_up(lf_member *member, int task)
{
    lf_team *team = member->team;
    for (int half = 1; team->merge && half < team->n_tasks; half *= 2) {
        int left = task / (2 * half) * (2 * half), right = left + half;
        if (right >= team->n_tasks)
            continue;
        if (!LF_WAS_SET(team->half_done[right]))
            return;
        team->merge(team->job, member, left, right);
    }
}

static LF_THREAD_RESULT lf_help(void *member);

static inline void lf_take_part(lf_member *member)
{
    lf_team *team = member->team;
    const int n = team->n_members, own = member->number;
    for (int k = 2 * own + 1; k <= 2 * own + 2 && k < n; k++) {
        team->members[k] = (lf_member){team, k, 0};
        LF_ADD(team->running, 1);
        if (!lf_start_thread(lf_help, team->members + k, &team->cpus, k, n))
            LF_ADD(team->running, -1); /* the others take its tasks */
    }
    for (int task = own * team->n_tasks / n; (task = lf_claim(team, task)) >= 0; task++)
        if (team->run(team->job, member, task))
            lf_merge_up(member, task);
        else
            lf_end_at(team, task);
}

static LF_THREAD_RESULT lf_help(void *member)
{
    lf_team *team = ((lf_member *)member)->team;
    lf_use_all_cpus(&team->cpus);
    lf_take_part(member);
    LF_ADD(team->running, -1); /* the team's memory may be gone after this */
    return 0;
}

/* Run the tasks of a team whose fields down to `poll` are set. `end` then says how it went. */
static inline void lf_run_team(lf_team *team)
{
    team->end = team->n_tasks;
    team->running = 0;
    for (int task = 0; task < team->n_tasks; task++)
        team->claimed[task] = team->half_done[task] = 0;
    team->members[0] = (lf_member){team, 0, 0};
    if (team->n_members > 1)
        lf_find_cpus(&team->cpus);
    lf_take_part(team->members);
    for (int waits = 0; LF_READ(team->running);) {
        if (waits < LF_YIELDS) {
            waits++;
            lf_yield();
        } else {
            lf_nap();
            lf_carry_on(team->members, 0, LF_PRODUCTS_PER_POLL / LF_NAPS_PER_POLL);
        }
    }
}
