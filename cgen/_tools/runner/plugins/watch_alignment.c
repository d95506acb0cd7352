/* Reports the address of the first instruction that makes an unaligned access. QEMU lets RISC-V
 * and Helium instructions make them, where real cores fault.
 */
#include "accesses.h"

static int is_reported(uint64_t address, unsigned size)
{
    static int found;
    /* QEMU moves a double register in one access, but the core needs only word alignment. */
    if (found || address % (size < 4 ? size : 4) == 0) {
        return 0;
    }
    found = 1;
    return 1;
}
