/* A QEMU plugin that reports each instruction of the model that touches a guard. The firmware
 * notices only writes to them. GUARDS lists their first and last addresses.
 */
#include "accesses.h"

static const uint64_t guards[][2] = {GUARDS};

static int is_reported(uint64_t address, unsigned size)
{
    for (size_t i = 0; i < sizeof guards / sizeof guards[0]; ++i) {
        if (address <= guards[i][1] && address + size > guards[i][0]) {
            return 1;
        }
    }
    return 0;
}
