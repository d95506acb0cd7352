/* What a firmware's own runtime gives to instrumented code. Each hook changes what it may. */
#include <stdint.h>

#define HOOK __attribute__((used, no_instrument_function))

__attribute__((used)) uintptr_t __stack_chk_guard = 0x5ca1ab1e;

HOOK void __stack_chk_fail(void) { __builtin_trap(); }

HOOK void __cyg_profile_func_enter(void *function, void *caller) { (void)function, (void)caller; }
HOOK void __cyg_profile_func_exit(void *function, void *caller) { (void)function, (void)caller; }

HOOK void __gcov_init(void *counters) { (void)counters; }
HOOK void __gcov_exit(void) {}
HOOK void __gcov_merge_add(void *counters, unsigned count) { (void)counters, (void)count; }

HOOK void __aeabi_unwind_cpp_pr0(void) {}
HOOK void __aeabi_unwind_cpp_pr1(void) {}

/* The hooks of -pg. On Arm the caller has pushed its return address, and the hook pops it. */
#if defined(__arm__)
__asm__(".pushsection .text\n.syntax unified\n.thumb\n"
        ".global __gnu_mcount_nc\n.thumb_func\n__gnu_mcount_nc:\n"
        "    push {r0}\n    mov r12, lr\n    ldr r0, [sp, #4]\n    mov lr, r0\n"
        "    pop {r0}\n    add sp, #4\n    bx r12\n"
        ".popsection\n");
#else
__asm__(".pushsection .text\n.global _mcount\n_mcount:\n    li t0, 0\n    ret\n.popsection\n");
#endif
