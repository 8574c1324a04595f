// The time step: diffuse, propose, select, execute.
//
// A step of a small model takes microseconds, less than launching a kernel for each part would. So one kernel runs
// thousands of steps, and its blocks meet at three barriers in each. Each replicate has a team of blocks to itself.

// clang-format off
#include "memory.cuh"
#include "block_group.cuh"
#include "random_numbers.cuh"
#include "geometry.cuh"
#include "bridges.cuh"
#include "selection.cuh"
#include "neighbours.cuh"
#include "diffusion.cuh"
#include "rate_laws.cuh"
#include "reactions.cuh"
#include "compaction.cuh"
// clang-format on

constexpr int MOST_THREADS = 512;

extern "C" __global__ void release(const int* tables, const Replicate* replicates, int64 blocks,
                                   const Release* releases, int64 count) {
    load_model(tables, 0, replicates[blockIdx.x / blocks]);
    const Team team = {unsigned(blockIdx.x % blocks), unsigned(blocks), 0};
    unsigned first = 0;
    for (const Release* one = releases; one < releases + count; ++one) {
        FOR_EACH(index, one->count) {
            const unsigned id = first + index;
            here.particles[id] = scatter(Dice(here.key, 0), id, one->species, one->site, one->in_box ? one : nullptr);
            here.ids[id] = id;
        }
        first += one->count;
    }
}

__device__ inline void record_counts(const Team& team, int64 number, unsigned used) {
    int* record = here.records.get() + number * world.species * world.regions;
    if (world.regions == 1) {
        FOR_EACH(species, world.species) record[species] = here.counts[species];
        return;
    }
    FOR_EACH(slot, used) {
        const Particle particle = here.particles[slot];
        if (particle.kind & Particle::HOLE) continue;
        // Threads with the same entry send one of their number, since atomics on one address take turns.
        const int entry = particle.species() * world.regions + particle.region();
        const unsigned alike = __match_any_sync(__activemask(), entry);
        if (lane() == __ffs(alike) - 1) atomicAdd(&record[entry], __popc(alike));
    }
}

__device__ inline void watch_levels(const Team& team, int64 step) {
    FOR_EACH(number, world.watches) {
        const auto [species, level, sign] = model.watches[number];
        if (here.passages[number] < 0 && (here.counts[species] - level) * sign >= 0) here.passages[number] = step;
    }
}

__device__ inline void propose_pairs(const Team& team, const Dice& dice, unsigned used) {
    FOR_EACH(slot, used) {
        const Particle own = here.particles[slot];
        if (own.kind & (Particle::HOLE | Particle::LEAVING)) continue;
        if (const unsigned sought = model.species[own.species()].seeks) seek_partners(dice, slot, own, sought);
        if (world.has_seats) take_seats(dice, slot, own.species(), own.region());
    }
}

__device__ inline void react(Team& team, const Dice& dice, unsigned count) {
    const int rounds = select(team, count);
    if (team.thread() == team.threads() - 1) {
        atomicAdd((uint64*)&here.progress->rounds, rounds);
        atomicMax(&here.progress->most_rounds, rounds);
    }
    // Neighbouring proposals go to different warps, since a warp takes its threads' different ways in turn.
    const unsigned warps = team.threads() / WARP;
    for (unsigned place = team.thread() / WARP + lane() * warps; place < count; place += team.threads())
        execute(dice, place);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS, BLOCKS_PER_PROCESSOR)
    advance(const int* tables, int64 words_to_share, const Replicate* replicates, int64 blocks,
            const int64* record_steps, int64 last_step, int64 steps_between_sorts) {
    load_model(tables, words_to_share, replicates[blockIdx.x / blocks]);
    Team team = {unsigned(blockIdx.x % blocks), unsigned(blocks), 0};
    int64 step = here.progress->step, record_step = record_steps[here.progress->next_record];
    int next_record = here.progress->next_record, unsorted_steps = step ? 0 : steps_between_sorts;
    bool has_moved = here.progress->has_moved;
    // Nothing may change what the blocks read in deciding what to do, until a barrier shows that all have read it.
    team.sync();
    const auto stop = [&](Status status, int64 wanted) {
        if (team.thread() != 0) return;
        Progress& progress = here.progress[0];
        progress.step = step, progress.has_moved = status != DONE, progress.next_record = next_record;
        if (status != BAD_LAW) progress.status = status, progress.wanted = wanted;
    };

    for (;; ++step, ++unsorted_steps, has_moved = false) {
        unsigned used = here.tally->used;
        const unsigned kept = used - here.tally->holes;
        if (unsorted_steps >= steps_between_sorts || used - kept > (step == last_step ? 0 : 16 + used / 16)) {
            tidy(team, used, kept);
            used = kept, unsorted_steps = 0;
        }
        watch_levels(team, step);
        if (step == record_step) {
            record_counts(team, next_record, used);
            record_step = record_steps[++next_record];
        }
        if (step == last_step) return stop(DONE, 0);

        const Dice dice(here.key, step);
        diffuse(team, dice, used, has_moved);
        // Unless particles must take seats, laws need not be ready until the next barrier but one.
        const bool laws_can_wait = here.grid_words && !world.has_seats;
        if (laws_can_wait) team.arrive();
        // The last warps have the fewest particles.
        for (int law = (team.threads() - 1 - team.thread()) / WARP; law < world.laws; law += team.threads() / WARP)
            propose_from_law(dice, law, step);
        if (!laws_can_wait) team.arrive();
        team.wait();

        if (here.grid_words || world.has_seats) {
            propose_pairs(team, dice, used);
            team.sync();
        }

        const unsigned count = proposed(dice);
        if (here.progress->status == BAD_LAW) return stop(BAD_LAW, 0);
        if (count > here.most_proposals) return stop(NEEDS_PROPOSALS, count);
        if (const int64 slots = used + int64(count) * world.most_births; slots > here.slots)
            return stop(NEEDS_SLOTS, slots);
        if (world.has_seats) {
            FOR_EACH(place, count) claim_seated(dice, place);
            team.sync();
        }
        if (team.thread() == team.threads() - 1) {
            here.tally->proposed[(step + 1) % 2] = 0;
            atomicAdd((uint64*)&here.progress->particle_steps, kept);
        }

        // A short list is left to one block, whose own barriers cost next to nothing, while the rest empty the grid.
        const bool is_short = blocks > 1 && count <= 2 * blockDim.x;
        Team reacting = is_short ? Team{0, 1, 0} : team;
        if (count && (!is_short || team.rank == 0)) react(reacting, dice, count);
        if (!is_short) team = reacting;
        if (team.rank >= is_short) empty_grid({team.rank - is_short, team.blocks - is_short, 0});
        team.sync();
    }
}
