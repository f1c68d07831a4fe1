// Runs a grid of CUDA threads on one CPU thread, as fibres. See cuda_emulator.py.
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

#include "cuda_runtime.hpp"

namespace emulator {

Position position;
alignas(16) char dynamic_shared[SHARED_LIMIT];

namespace {

constexpr int MAX_THREADS = 1024, POISON = 0xFF;
constexpr int STACK_BYTES = 65536 + 320;  // Not a power of two, or the stacks would compete for the same cache sets.
enum State { READY, AT_WARP, AT_BLOCK, DONE };

// The compiler's own jumps save three words, and take a fraction of the time of the C library's.
using Context = void* [5];
__attribute__((noinline)) void jump(Context to) { __builtin_longjmp(to, 1); }

struct Fibre {
    Context context;
    bool started;
    State state;
    int line;
    dim3 index;
} fibres[MAX_THREADS];

// Two sets, since a lane goes on to its next exchange before the others have read this one.
Exchange exchanges[2];
int turn, current, votes, counted_votes;
Context scheduler;
sigjmp_buf escape;
Entry entry;
void** arguments;
const char* failure;

void yield(State state, int line) {
    fibres[current].state = state;
    fibres[current].line = line;
    if (!__builtin_setjmp(fibres[current].context)) jump(scheduler);
}

void live() {
    for (;;) {
        entry(arguments);
        yield(DONE, 0);
    }
}

__attribute__((noinline)) void start(int thread) {
    static char* stacks = (char*)malloc((size_t)MAX_THREADS * STACK_BYTES);
    fibres[thread].started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks + (size_t)thread * STACK_BYTES, 0, STACK_BYTES};
    makecontext(&context, live, 0);
    setcontext(&context);
}

void resume(int thread) {
    current = thread;
    position.thread = fibres[thread].index;
    if (__builtin_setjmp(scheduler)) return;
    if (fibres[thread].started) jump(fibres[thread].context);
    start(thread);
}

// One warp goes as far as it can alone, which is the order most likely to show a missing barrier.
void run_warp(int first, int last, bool backwards) {
    for (;;) {
        turn ^= 1;
        memset(&exchanges[turn], POISON, sizeof(Exchange));
        exchanges[turn].present = 0;
        for (int i = first; i < last; i++) {
            int thread = backwards ? first + last - 1 - i : i;
            if (fibres[thread].state == READY) resume(thread);
        }
        if (!exchanges[turn].present) return;
        int line = fibres[first + __builtin_ctz(exchanges[turn].present)].line;
        for (Fibre* fibre = fibres + first; fibre < fibres + last; fibre++) {
            if (fibre->state == DONE) continue;
            if (fibre->state != AT_WARP || fibre->line != line) fail("a warp diverged at a warp-wide operation");
            fibre->state = READY;
        }
    }
}

void run_block(int threads, bool backwards) {
    for (int i = 0; i < threads; i++) fibres[i].state = READY;
    for (int warps = (threads + 31) / 32, line = 1; line;) {
        votes = line = 0;
        for (int i = 0; i < warps; i++) {
            int first = 32 * (backwards ? warps - 1 - i : i);
            run_warp(first, min(first + 32, threads), backwards);
        }
        counted_votes = votes;
        for (Fibre* fibre = fibres; fibre < fibres + threads; fibre++) {
            if (fibre->state == DONE) continue;
            if (line && fibre->line != line) fail("threads wait at different barriers");
            line = fibre->line;
            fibre->state = READY;
        }
    }
}

// A module's thread-local storage holds its __shared__ variables and nothing else.
struct Shared {
    char* inside;
    void* start;
    size_t size;
};

int find_shared(dl_phdr_info* module, size_t, void* data) {
    Shared& shared = *(Shared*)data;
    char* start = (char*)module->dlpi_tls_data;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        size_t size = module->dlpi_phdr[i].p_memsz;
        if (module->dlpi_phdr[i].p_type == PT_TLS && start && start <= shared.inside && shared.inside < start + size)
            shared.start = start, shared.size = size;
    }
    return 0;
}

void on_signal(int number) {
    fail(number == SIGSEGV ? "an access beyond the end of an array" : "a misaligned access, a bad index or 1 / 0");
}

}  // namespace

void fail(const char* why) {
    failure = why;
    siglongjmp(escape, 1);
}

int lane() { return current % 32; }

const Exchange& exchange(unsigned mask, const void* data, size_t size, int line) {
    if (mask != ~0u) fail("only the full mask is emulated");
    Exchange& mine = exchanges[turn];
    memcpy(mine.lanes[lane()], data, size);
    mine.present |= 1u << lane();
    yield(AT_WARP, line);
    return mine;
}

int barrier(bool vote, int line) {
    votes += vote;
    yield(AT_BLOCK, line);
    return counted_votes;
}

extern "C" const char* launch(Entry kernel, char* (*shared_marker)(), void** values, const unsigned* shape) {
    static bool backwards;
    entry = kernel, arguments = values, failure = nullptr;
    dim3 grid = position.grid_size = {shape[0], shape[1], shape[2]};
    dim3 block = position.block_size = {shape[3], shape[4], shape[5]};
    unsigned threads = block.x * block.y * block.z, blocks = grid.x * grid.y * grid.z, dynamic_bytes = shape[6];
    if (!threads || threads > MAX_THREADS || !blocks || grid.y > 65535 || grid.z > 65535 || block.z > 64 ||
        dynamic_bytes > SHARED_LIMIT)
        return "no GPU takes a launch of this shape";
    for (unsigned i = 0; i < threads; i++)
        fibres[i].index = {i % block.x, i / block.x % block.y, i / block.x / block.y};
    Shared shared = {shared_marker(), nullptr, 0};
    dl_iterate_phdr(find_shared, &shared);

    const int signals[] = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE};
    struct sigaction handler = {}, before[4];
    handler.sa_handler = on_signal;
    for (int i = 0; i < 4; i++) sigaction(signals[i], &handler, &before[i]);
    if (sigsetjmp(escape, 1)) {
        for (Fibre& fibre : fibres) fibre.started = false;
    } else {
        backwards = !backwards;
        for (unsigned n = 0; n < blocks; n++) {
            unsigned i = backwards ? blocks - 1 - n : n;
            position.block = {i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y};
            memset(shared.start, POISON, shared.size);
            memset(dynamic_shared, POISON, dynamic_bytes);
            run_block(threads, (n & 1) != backwards);
        }
    }
    for (int i = 0; i < 4; i++) sigaction(signals[i], &before[i], nullptr);
    return failure;
}

}  // namespace emulator
