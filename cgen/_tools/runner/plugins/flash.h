/* The cycles for which a core waits for its flash. The rules follow "Adaptive real-time memory
 * accelerator" in ST's RM0440, and with other sizes they serve for any cache in front of flash:
 *
 * - The flash reads one word at a time. The word arrives after `waits=` cycles, and the flash is
 *   free again a cycle later.
 * - Code and data each keep their current word, and may have a cache, which drops the word that was
 *   used longest ago. With `shared=1` both use that of the code. A run finds them empty.
 * - With `prefetch=1`, entering a word of code starts the read of the next one.
 *
 * The manual does not say whether a prefetched word is cached. Here it is.
 */

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory) {
        abort();
    }
    return memory;
}

/* Each set lists the numbers of its words, the newest first. No flash begins at word 0. */
typedef struct {
    uint32_t *words;
    uint32_t sets, ways;
} cache;

static struct {
    uint64_t start, end;
    uint32_t word_bytes, waits, prefetches;
    cache code, data;
    uint32_t code_word, data_word, prefetched_word;
    /* The core's time, which its user moves on, and when the flash ends its read. */
    uint64_t now, free_at, prefetched_at;
} flash;

static cache new_cache(uint64_t bytes, uint64_t ways)
{
    const uint32_t words = (uint32_t)(bytes / flash.word_bytes);
    cache made = {allocate(sizeof(uint32_t) * (words + 1)), 1, words};
    if (ways && ways < words) {
        made.sets = words / (uint32_t)ways;
        made.ways = (uint32_t)ways;
    }
    return made;
}

/* Its place in its set, or the number of ways if it is absent. */
static uint32_t way_of(const cache *held, uint32_t word)
{
    const uint32_t *set = held->words + word % held->sets * held->ways;
    uint32_t way = 0;
    while (way < held->ways && set[way] != word) {
        ++way;
    }
    return way;
}

/* Makes a word the newest of its set, and returns whether it was there. */
static int use_cached(const cache *held, uint32_t word)
{
    uint32_t *set = held->words + word % held->sets * held->ways;
    const uint32_t way = way_of(held, word);
    if (held->ways) {
        memmove(set + 1, set, sizeof *set * (way < held->ways ? way : way - 1));
        set[0] = word;
    }
    return way < held->ways;
}

/* Returns when the word arrives. */
static uint64_t begin_read(void)
{
    const uint64_t arrives = (flash.now > flash.free_at ? flash.now : flash.free_at) + flash.waits;
    flash.free_at = arrives + 1;
    return arrives;
}

static uint64_t wait_until(uint64_t time)
{
    const uint64_t stall = time > flash.now ? time - flash.now : 0;
    flash.now += stall;
    return stall;
}

/* This and the next return the cycles that the core waited. */
static uint64_t fetch_code(uint64_t address)
{
    const uint32_t word = (uint32_t)address / flash.word_bytes;
    uint64_t stall = 0;
    if (word == flash.code_word) {
        return 0;
    }
    flash.code_word = word;
    if (!use_cached(&flash.code, word)) {
        stall = wait_until(word == flash.prefetched_word ? flash.prefetched_at : begin_read());
    }
    if (flash.prefetches && word + 1 != flash.prefetched_word &&
        way_of(&flash.code, word + 1) == flash.code.ways) {
        flash.prefetched_word = word + 1;
        flash.prefetched_at = begin_read();
    }
    return stall;
}

static uint64_t read_data(uint64_t address)
{
    const uint32_t word = (uint32_t)address / flash.word_bytes;
    if (address < flash.start || address >= flash.end || word == flash.data_word) {
        return 0;
    }
    flash.data_word = word;
    return use_cached(&flash.data, word) ? 0 : wait_until(begin_read());
}

static void empty_caches(void)
{
    if (flash.waits) {
        memset(flash.code.words, 0, sizeof(uint32_t) * flash.code.sets * flash.code.ways);
        memset(flash.data.words, 0, sizeof(uint32_t) * flash.data.sets * flash.data.ways);
        flash.code_word = flash.data_word = flash.prefetched_word = 0;
    }
}

/* Without `waits=`, the flash is never asked. */
static void describe_flash(int count, char **arguments)
{
    const uint64_t ways = number(count, arguments, "ways=");
    flash.waits = (uint32_t)number(count, arguments, "waits=");
    if (!flash.waits) {
        return;
    }
    flash.start = number(count, arguments, "flash_start=");
    flash.end = number(count, arguments, "flash_end=");
    flash.word_bytes = (uint32_t)number(count, arguments, "word=");
    flash.prefetches = (uint32_t)number(count, arguments, "prefetch=");
    flash.code = flash.data = new_cache(number(count, arguments, "code_cache="), ways);
    if (!number(count, arguments, "shared=")) {
        flash.data = new_cache(number(count, arguments, "data_cache="), ways);
    }
}
