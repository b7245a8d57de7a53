/* Fibers. On x86-64 a switch is a dozen instructions; elsewhere it is ucontext's system call. */
#ifndef TAKT_TEST_CUDA_SHIM_FIBER_HH
#define TAKT_TEST_CUDA_SHIM_FIBER_HH

#include <stddef.h>

#if defined(__x86_64__) && !defined(SHIM_UCONTEXT)

typedef void **fiber; /* its stack pointer */

extern "C" void shim_fiber_switch(fiber *from, fiber *to);
asm(".pushsection .text\n"
    "shim_fiber_switch:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "ret\n"
    ".popsection");

static inline void fiber_switch(fiber *from, fiber *to)
{
    shim_fiber_switch(from, to);
}

/* The stack as a switch leaves it: six registers, `run`, and no caller for `run` to return to. */
static inline void fiber_start(fiber *made, unsigned char *stack, size_t bytes, void (*run)())
{
    *made = reinterpret_cast<void **>(stack + bytes) - 8;
    (*made)[6] = reinterpret_cast<void *>(run);
    (*made)[7] = nullptr;
}

#else

#include <ucontext.h>

typedef ucontext_t fiber;

static inline void fiber_switch(fiber *from, fiber *to)
{
    swapcontext(from, to);
}

static inline void fiber_start(fiber *made, unsigned char *stack, size_t bytes, void (*run)())
{
    getcontext(made);
    made->uc_stack.ss_sp = stack;
    made->uc_stack.ss_size = bytes;
    made->uc_link = nullptr;
    makecontext(made, run, 0);
}

#endif
#endif
