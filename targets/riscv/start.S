/* SPDX-License-Identifier: 0BSD
 *
 * Start-up code and the assembly half of cgen_emulator.h, for RV32 in machine mode.
 * QEMU loads data in place and RAM starts as zeros.
 */
    .option arch, +zicsr

    .macro function name
    .global \name
    .type \name, @function
\name:
    .endm

/* Load or store the callee-saved registers at `base`, in the order of their names in machine.c. */
    .macro callee_saved integer, float, base
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
    \integer s\n, 4 + 4 * \n(\base)
#ifdef __riscv_flen
    \float fs\n, 52 + 4 * \n(\base)
#endif
    .endr
    .endm

    .section .start, "ax"
function _start
    la sp, __stack_top
    la tp, __tls /* picolibc keeps errno there */
    mv gp, tp /* unused, but machine.c checks that it stays */
#ifdef __riscv_flen
    li t0, 0x2000 /* mstatus: the FPU on */
    csrs mstatus, t0
#endif
    li t0, 0x200 /* mstatus: the vector unit on */
    csrs mstatus, t0
    la t0, vectors + 1 /* vectored mode */
    csrw mtvec, t0
    csrsi mstatus, 8 /* interrupts on; the timer stays silent until it is set */
    call main

    .text
    .option push
    .option norvc
    .balign 64
vectors:
    .rept 7
    j fault
    .endr
    j cgen_machine_timer_interrupt

/* The three instructions that mark a semihosting call must be uncompressed and in one page. */
    .balign 16
function cgen_machine_semihost
    slli zero, zero, 31
    ebreak
    srai zero, zero, 7
    ret
    .option pop

fault:
    la sp, __stack_top
    csrr a0, mcause
    csrr a1, mepc
    tail cgen_machine_fault

function cgen_machine_enable_interrupts
    csrw mie, a0
    ret

function cgen_machine_instructions
    csrr a1, minstreth
    csrr a0, minstret
    ret

function cgen_machine_nothing
    ret

function cgen_machine_call
    addi sp, sp, -112
    sw ra, 0(sp)
    callee_saved sw, fsw, sp
    sw sp, caller_sp, t0

    la t0, cgen_emulator_registers
    lw sp, 0(t0)
    callee_saved lw, flw, t0
    lw t1, 12(a0)
    lw a2, 8(a0)
    lw a1, 4(a0)
    lw a0, 0(a0)
    jalr t1

    .global cgen_machine_return
cgen_machine_return:
    la t0, cgen_emulator_registers
    sw sp, 0(t0)
    callee_saved sw, fsw, t0

    lw sp, caller_sp
    callee_saved lw, flw, sp
    lw ra, 0(sp)
    addi sp, sp, 112
    ret

    .bss
    .balign 4
caller_sp:
    .space 4
