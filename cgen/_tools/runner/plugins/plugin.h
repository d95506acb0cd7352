/* What all plugins share: the part of QEMU's plugin interface that they use, which distributions
 * ship no header for, and the window in which they watch.
 *
 * Every plugin takes `start=ADDRESS,stop=ADDRESS,report=FILE`. It watches from the block at `start`
 * up to the block at `stop`, which is one call of the model.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t plugin_id;
typedef struct translation translation;
typedef struct instruction instruction;
typedef void access_callback(unsigned cpu, uint32_t access, uint64_t address, void *data);
enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };

void qemu_plugin_register_vcpu_tb_exec_cb(translation *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_mem_cb(instruction *, access_callback *, int, int, void *);
size_t qemu_plugin_tb_n_insns(const translation *);
uint64_t qemu_plugin_tb_vaddr(const translation *);
instruction *qemu_plugin_tb_get_insn(const translation *, size_t);
uint64_t qemu_plugin_insn_vaddr(const instruction *);
size_t qemu_plugin_insn_size(const instruction *);
unsigned qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);

int qemu_plugin_version = PLUGIN_VERSION;

/* Each plugin defines this, which sees every block before it first runs. */
static void on_translation(translation *block);

/* Of all that is used here, only this callback differs between versions 1 and 7. */
#if PLUGIN_VERSION >= 7
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(translation *, void *), void *);

static void pass_translation(translation *block, void *unused)
{
    on_translation(block);
}

static void watch_translations(plugin_id id)
{
    qemu_plugin_register_vcpu_tb_trans_cb(id, pass_translation, NULL);
}
#else
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, translation *));

static void pass_translation(plugin_id unused, translation *block)
{
    on_translation(block);
}

static void watch_translations(plugin_id id)
{
    qemu_plugin_register_vcpu_tb_trans_cb(id, pass_translation);
}
#endif

static uint64_t start, stop;
static FILE *report;
static int watching;

static const char *argument(int count, char **arguments, const char *prefix)
{
    for (int i = 0; i < count; ++i) {
        if (strncmp(arguments[i], prefix, strlen(prefix)) == 0) {
            return arguments[i] + strlen(prefix);
        }
    }
    return "";
}

static uint64_t number(int count, char **arguments, const char *prefix)
{
    return strtoull(argument(count, arguments, prefix), NULL, 0);
}

/* Returns 0 on success, as qemu_plugin_install does. */
static int open_window(int count, char **arguments)
{
    start = number(count, arguments, "start=");
    stop = number(count, arguments, "stop=");
    report = fopen(argument(count, arguments, "report="), "w");
    return report == NULL;
}
