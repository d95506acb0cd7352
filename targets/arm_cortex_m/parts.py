"""Chips with a Cortex-M. The comment above each group names its sources.

Of all STM32s, the memories are from embassy-rs/stm32-data-generated (data/chips). Clocks and wait
states, at the highest voltage, are from modm-io/modm-devices (devices/stm32) and embassy-rs/embassy
(embassy-stm32/src/rcc), which both follow ST's own tables. The ways of a cache are assumed,
unless a comment gives their source.
"""

from __future__ import annotations

from cgen._base.cores.parts import KIB, MIB, Family, FlashInterface, Part, shared_cache

_M0, _M3, _M4, _M7 = "cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7"
_M33, _M55 = "cortex-m33", "cortex-m55"

# "FLASH main features" in ST's manual for the G0, and the prefetch buffer in that for the F1.
_G0 = FlashInterface(8, 24, code_cache_bytes=16, prefetch=True)
_F1 = FlashInterface(8, 24, prefetch=True)
# RM0090, section 3.2.
_F4 = FlashInterface(16, 30, code_cache_bytes=1024, data_cache_bytes=128, prefetch=True)
# RM0440, section 4.3.4, for the G4. The flash driver of ST's HAL gives the same caches.
_G4 = FlashInterface(8, 34, code_cache_bytes=1024, data_cache_bytes=256, prefetch=True)
_L4 = _G4._replace(read_rate=16)
# With two banks, as it is shipped. The wait states are those in the clock driver of ST's HAL.
_L4_PLUS = _G4._replace(read_rate=20, assumed="caches")
# Zephyr's page on the NUCLEO-U575ZI-Q gives the size. ECC covers words of 128 bits.
_U5 = shared_cache(8 * KIB, word_bytes=16, ways=2, read_rate=32)


def _level_one(size: int, word_bytes: int, read_rate: float, assumed: str = "") -> FlashInterface:
    """Flash behind the core's own two caches, each of this size."""
    return FlashInterface(word_bytes, read_rate, 0, size, size, ways=4, assumed=assumed)


# Cache sizes are from ST's lists of features, and RM0410, figure 1. The H7's words are those of
# ST's CMSIS headers and OpenOCD's driver. The H743's flash runs at half of the core's clock.
_F746 = _level_one(4 * KIB, 32, 30, assumed="width")
_F767 = _level_one(16 * KIB, 32, 30, assumed="width")
_H743 = _level_one(16 * KIB, 32, 48)
_H7A3 = _level_one(16 * KIB, 16, 42, assumed="caches")
_L4R5_RUNS = (
    "A separate model of this chip came within 8% of eight published MLPerf Tiny runs, "
    "with prefetch off."
)

_STM32 = (
    Part("stm32g071", "STM32G071RB", _M0, 64, 36 * KIB, 128 * KIB, _G0),
    Part("stm32g0b1", "STM32G0B1RE", _M0, 64, 144 * KIB, 512 * KIB, _G0),
    Part("stm32f103", "STM32F103RB", _M3, 72, 20 * KIB, 128 * KIB, _F1),
    Part("stm32f401", "STM32F401RE", _M4, 84, 96 * KIB, 512 * KIB, _F4),
    Part("stm32f407", "STM32F407VG", _M4, 168, 128 * KIB, MIB, _F4),
    Part("stm32f411", "STM32F411RE", _M4, 100, 128 * KIB, 512 * KIB, _F4),
    Part("stm32f446", "STM32F446RE", _M4, 180, 128 * KIB, 512 * KIB, _F4),
    Part("stm32g474", "STM32G474RE", _M4, 170, 128 * KIB, 512 * KIB, _G4),
    Part("stm32l476", "STM32L476RG", _M4, 80, 96 * KIB, MIB, _L4),
    Part("stm32l4r5", "STM32L4R5ZI", _M4, 120, 640 * KIB, 2 * MIB, _L4_PLUS, evidence=_L4R5_RUNS),
    Part("stm32u575", "STM32U575ZI", _M33, 160, 768 * KIB, 2 * MIB, _U5),
    Part("stm32u585", "STM32U585AI", _M33, 160, 768 * KIB, 2 * MIB, _U5),
    Part("stm32f746", "STM32F746NG", _M7, 216, 320 * KIB, MIB, _F746),
    Part("stm32f767", "STM32F767ZI", _M7, 216, 512 * KIB, 2 * MIB, _F767),
    Part("stm32h743", "STM32H743ZI", _M7, 480, 512 * KIB, 2 * MIB, _H743),
    Part("stm32h7a3", "STM32H7A3ZI", _M7, 280, MIB, 2 * MIB, _H7A3),
)

# Memories and clocks: the linker scripts and system files in NordicSemiconductor/nrfx (mdk).
# The nRF52 product specification gives 2 wait states past the cache.
# That of the nRF5340 gives the line and the ways of its cache.
_NRF52 = FlashInterface(
    8, least_wait_states=2, code_cache_bytes=2 * KIB, ways=1, assumed="width, caches"
)
_NRF53 = shared_cache(8 * KIB, word_bytes=16, ways=2, read_rate=26, assumed="wait states, caches")
_NORDIC = (
    Part("nrf52832", "nRF52832-QFAA", _M4, 64, 64 * KIB, 512 * KIB, _NRF52),
    Part("nrf52840", "nRF52840", _M4, 64, 256 * KIB, MIB, _NRF52),
    Part("nrf5340", "nRF5340", _M33, 128, 508 * KIB, MIB, _NRF53),
)

# raspberrypi/pico-sdk: addressmap.h, platform_defs.h, xip_cache.h, and the Pico boards' flash.
# By boot2_w25q080.S, 8 bytes take 28 clocks of the flash, at half of the core's clock: 8 for the
# address and the mode, 4 of waiting and 16 for the data.
_PICO = shared_cache(16 * KIB, word_bytes=8, ways=2, wait_states=56)
_RASPBERRY_PI = (
    Part("rp2040", "RP2040", _M0, 125, 264 * KIB, 2 * MIB, _PICO),
    Part("rp2350", "RP2350", _M33, 150, 520 * KIB, 4 * MIB, _PICO),
)

# Memories: modm-io/modm-devices (devices/sam). Clocks and the SAMD21's wait state:
# adafruit/ArduinoCore-samd (boards.txt, startup.c). The SAMD51's cache: its list of features.
_SAMD21 = shared_cache(64, word_bytes=8, ways=1, read_rate=24, assumed="width, caches")
_SAMD51 = shared_cache(4 * KIB, word_bytes=16, ways=4, read_rate=22, assumed="width, wait states")
_MICROCHIP = (
    Part("samd21", "ATSAMD21G18", _M0, 48, 32 * KIB, 256 * KIB, _SAMD21),
    Part("samd51", "ATSAMD51J19", _M4, 120, 192 * KIB, 512 * KIB, _SAMD51),
)

# The Teensy 4.0 of PaulStoffregen/cores (imxrt1062.ld, bootdata.c). A line of 32 bytes takes 84
# clocks of the flash: 8 for the command, 8 for the address and the mode, 4 of waiting, 64 of data.
_TEENSY = _level_one(32 * KIB, 32, 100 / 84, assumed="clock, caches")
# Zephyr's pages on the Apollo4 Plus and Apollo510 boards.
_APOLLO4 = shared_cache(64 * KIB, word_bytes=16, ways=2, read_rate=24, assumed="width, wait states")
_APOLLO5 = _level_one(64 * KIB, 32, 16, assumed="width, wait states")
# Zephyr's r7fa8d1bhecbd.dtsi, and its page on the RA8D1 Vision Board.
_RA8 = _level_one(16 * KIB, 16, 40, assumed="width, wait states, caches")
_ONE_BLOCK = "RAM in one block"
_OTHERS = (
    Part("imxrt1062", "MIMXRT1062", _M7, 600, 512 * KIB, 1984 * KIB, _TEENSY),
    Part("apollo4", "Apollo4 Plus", _M4, 192, 2816 * KIB, 2 * MIB, _APOLLO4, assumed=_ONE_BLOCK),
    Part("apollo510", "Apollo510", _M55, 250, 3 * MIB, 4 * MIB, _APOLLO5),
    Part("ra8d1", "R7FA8D1BH", _M55, 480, 896 * KIB, 2016 * KIB, _RA8, "Cortex-M85", _ONE_BLOCK),
)

PARTS = (*_STM32, *_NORDIC, *_RASPBERRY_PI, *_MICROCHIP, *_OTHERS)

# The first that matches counts. Code for `cortex-m4` and `cortex-m33` may use the FPU, so cores
# without one get that of Cortex-M3.
FAMILIES = (
    Family(r"stm32wl[5e]|nrf528(05|1|20)|cortexm4nofpu", "a Cortex-M4 without an FPU", _M3),
    Family(r"stm32([cfglu]0|wb0|wl3)|nrf51|(at)?sam(d[0-2]|l2|c2)|(cortex)?m[01](\+|plus)?$",
           "a Cortex-M0 or M0+", _M0),
    Family(r"(at)?saml1|(r7f)?a2|ra2|(cortex)?m23$", "a Cortex-M23", _M0),
    Family(r"stm32(f[12]|l1)|(at)?sam3", "a Cortex-M3", _M3),
    Family(r"stm32(l5|u[35]|[ch]5|wba)|nrf(53|54|91)|rp235|(cortex)?m3[35][fp]$",
           "a Cortex-M33", _M33),
    Family(r"stm32(f[34]|g4|l4|wb)|nrf52|(at)?sam[de]5|apollo[234]($|[a-z])|(cortex)?m4f$",
           "a Cortex-M4", _M4),
    Family(r"stm32[fh]7|(at)?sam[esv]7|m?imxrt1[01]|teensy4|(cortex)?m7f$", "a Cortex-M7", _M7),
    Family(r"stm32n6|apollo5", "a Cortex-M55", _M55),
    Family(r"(r7[fk]|r)a8|(cortex)?m(52|85)$", "a core with Helium, as Cortex-M55 has", _M55),
)  # fmt: skip
