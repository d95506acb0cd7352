/* Counts how often each block of instructions runs, by layer, how it is left, and how long it waits
 * for the flash.
 *
 * The function at `mark=` stores to `marks=` + 1 + n when layer n begins, and to `marks=` when it
 * ends. The function `end_of_run=` writes a paragraph of the report, in which each line is:
 *
 *     layer (-1 outside all)   runs   those that end in a jump   those that jump to the block itself
 *     cycles of waiting   address   size of each instruction...
 */
#include "plugin.h"

#include "flash.h"

enum { DEEPEST_NESTING = 256 };

typedef struct tally {
    struct tally *next;
    int layer;
    uint64_t count, jumps, repeats, stalls;
} tally;

typedef struct block {
    struct block *next;
    tally *tallies;
    /* Where its first and its last instruction begin, and where that ends. */
    uint64_t address, last, end;
    size_t length;
    uint8_t sizes[];
} block;

static uint64_t mark, mark_size, marks, end_of_run;
static block *blocks;
static const block *previous;
static int layers[DEEPEST_NESTING] = {-1};
static int depth;
/* How many instructions of `previous` have been fetched, and the bytes that those take. */
static size_t fetched, fetched_bytes;

/* The tally in use moves to the front, where the next search most likely ends. */
static tally *tally_of(block *current, int layer)
{
    tally **link = &current->tallies, *found;
    while (*link && (*link)->layer != layer) {
        link = &(*link)->next;
    }
    found = *link;
    if (found) {
        *link = found->next;
    } else {
        found = allocate(sizeof *found);
        found->layer = layer;
    }
    found->next = current->tallies;
    return current->tallies = found;
}

static void write_report(void)
{
    for (const block *each = blocks; each; each = each->next) {
        for (tally *t = each->tallies; t; t = t->next) {
            if (!t->count) {
                continue;
            }
            fprintf(report, "%d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
                    t->layer, t->count, t->jumps, t->repeats, t->stalls, each->address);
            for (size_t i = 0; i < each->length; ++i) {
                fprintf(report, " %d", each->sizes[i]);
            }
            fputc('\n', report);
            t->count = t->jumps = t->repeats = t->stalls = 0;
        }
    }
    fputc('\n', report);
    fflush(report);
}

/* The time here says only how much of a read is hidden behind other work. So it is enough to give
 * a cycle to each instruction and each load, and two to a jump.
 */
static void fetch_up_to(size_t count)
{
    for (; fetched < count && fetched < previous->length; ++fetched) {
        const uint64_t address = previous->address + fetched_bytes;
        fetched_bytes += previous->sizes[fetched];
        previous->tallies->stalls += fetch_code(address);
        previous->tallies->stalls += fetch_code(address + previous->sizes[fetched] - 1);
        ++flash.now;
    }
}

static void on_access(unsigned cpu, uint32_t access, uint64_t address, void *position)
{
    if (watching && !qemu_plugin_mem_is_store(access)) {
        const unsigned size = 1u << qemu_plugin_mem_size_shift(access);
        fetch_up_to((uintptr_t)position + 1);
        previous->tallies->stalls += read_data(address);
        previous->tallies->stalls += read_data(address + size - 1);
        ++flash.now;
    }
}

static void on_block(unsigned cpu, void *data)
{
    block *current = data;
    /* `end` may be too far on; see `on_translation`. */
    const int jumped =
        watching && (current->address <= previous->last || current->address > previous->end);
    if (watching && flash.waits) {
        fetch_up_to(previous->length);
        flash.now += jumped ? 2 : 0;
        fetched = fetched_bytes = 0;
    }
    if (watching) {
        previous->tallies->jumps += jumped;
        previous->tallies->repeats += previous == current;
    }
    if (current->address == end_of_run) {
        write_report();
        empty_caches();
    }
    watching &= current->address != stop;
    watching |= current->address == start;
    if (watching) {
        ++tally_of(current, layers[depth])->count;
        previous = current;
    }
}

static void on_mark(unsigned cpu, uint32_t access, uint64_t address, void *data)
{
    const int layer = (int)(uint32_t)(address - marks) - 1;
    /* QEMU 7.2 leaves this callback armed for later Helium accesses, which its helpers make. */
    if (!previous || previous->address - mark >= mark_size) {
        return;
    }
    if (layer < 0 && depth > 0) {
        --depth;
    } else if (layer >= 0 && depth + 1 < DEEPEST_NESTING) {
        layers[++depth] = layer;
    }
}

static void on_translation(translation *translated)
{
    const size_t length = qemu_plugin_tb_n_insns(translated);
    block *created = allocate(sizeof *created + length);
    created->address = qemu_plugin_tb_vaddr(translated);
    created->length = length;
    created->next = blocks;
    blocks = created;
    for (size_t i = 0; i < length; ++i) {
        instruction *each = qemu_plugin_tb_get_insn(translated, i);
        const uint64_t address = qemu_plugin_insn_vaddr(each);
        if (mark <= address && address < mark + mark_size) {
            qemu_plugin_register_vcpu_mem_cb(each, on_mark, NO_REGISTERS, READS_AND_WRITES, NULL);
        } else if (flash.waits) {
            qemu_plugin_register_vcpu_mem_cb(each, on_access, NO_REGISTERS, READS_AND_WRITES,
                                             (void *)(uintptr_t)i);
        }
        /* Near the end of a page, QEMU counts its look at the next instruction into a size. */
        if (i > 0) {
            created->sizes[i - 1] = (uint8_t)(address - created->last);
        }
        created->sizes[i] = (uint8_t)qemu_plugin_insn_size(each);
        created->last = address;
        created->end = address + created->sizes[i];
    }
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_block, NO_REGISTERS, created);
}

int qemu_plugin_install(plugin_id id, const void *info, int count, char **arguments)
{
    end_of_run = number(count, arguments, "end_of_run=");
    mark = number(count, arguments, "mark=");
    mark_size = number(count, arguments, "mark_size=");
    marks = number(count, arguments, "marks=");
    describe_flash(count, arguments);
    watch_translations(id);
    return open_window(count, arguments);
}
