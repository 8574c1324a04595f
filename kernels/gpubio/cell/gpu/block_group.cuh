// The blocks that run one replicate together. A small model has a single block, and a large one has the whole card.

#define FOR_EACH(index, count) for (unsigned index = group.thread(); index < (count); index += group.threads())

struct BlockGroup {
    unsigned rank, blocks, barriers;

    __device__ unsigned thread() const { return rank * blockDim.x + threadIdx.x; }
    __device__ unsigned threads() const { return blocks * blockDim.x; }

    // Each block adds itself to a counter and waits for the rest. That is safe only because the launch is
    // cooperative: all blocks are on the card at once. Release and acquire make earlier writes visible to the others.
    __device__ void arrive() {
        __syncthreads();
        if (blocks == 1) return;
        ++barriers;
        if (threadIdx.x == 0)
            asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(&replicate.counters->arrived) : "memory");
    }

    __device__ void wait() const {
        if (blocks == 1) return;
        for (unsigned arrived; threadIdx.x == 0;) {
            asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(arrived) : "l"(&replicate.counters->arrived) : "memory");
            if (int(arrived - barriers * blocks) >= 0) break;
        }
        __syncthreads();
    }

    __device__ void sync() {
        arrive();
        wait();
    }

    // A barrier that also tells every thread whether any said yes.
    __device__ bool any(bool yes) {
        const bool in_block = __syncthreads_or(yes);
        if (blocks == 1) return in_block;
        unsigned& votes = replicate.counters->votes[barriers % 2];
        if (in_block && threadIdx.x == 0) votes = barriers + 1;
        sync();
        return votes == barriers;
    }

    // Tells every thread the sum of all their values. The counter only grows, and so is never cleared.
    __device__ unsigned sum(unsigned own) {
        const unsigned before = replicate.counters->total;
        sync();
        if (own) atomicAdd(&replicate.counters->total, own);
        sync();
        return replicate.counters->total - before;
    }
};
