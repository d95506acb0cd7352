/* A whole plugin that reports the instructions whose memory accesses break a rule, one address on
 * each line. The file that includes this defines the rule.
 */
#include "plugin.h"

static int is_reported(uint64_t address, unsigned size);

static void on_edge_of_window(unsigned cpu, void *opens)
{
    watching = opens != NULL;
}

static void on_access(unsigned cpu, uint32_t access, uint64_t address, void *where)
{
    if (watching && is_reported(address, 1u << qemu_plugin_mem_size_shift(access))) {
        fprintf(report, "%" PRIuPTR "\n", (uintptr_t)where);
        fflush(report);
    }
}

static void on_translation(translation *block)
{
    const uint64_t address = qemu_plugin_tb_vaddr(block);
    if (address == start || address == stop) {
        void *opens = address == start ? &start : NULL;
        qemu_plugin_register_vcpu_tb_exec_cb(block, on_edge_of_window, NO_REGISTERS, opens);
    }
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); ++i) {
        instruction *each = qemu_plugin_tb_get_insn(block, i);
        void *where = (void *)(uintptr_t)qemu_plugin_insn_vaddr(each);
        qemu_plugin_register_vcpu_mem_cb(each, on_access, NO_REGISTERS, READS_AND_WRITES, where);
    }
}

int qemu_plugin_install(plugin_id id, const void *info, int count, char **arguments)
{
    watch_translations(id);
    return open_window(count, arguments);
}
