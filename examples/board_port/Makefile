# Builds the test firmware from the sources that cgen wrote to $(GENERATED); see docs/hardware.md.
GENERATED ?= generated
CC = arm-none-eabi-gcc
CFLAGS = -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -O2 -std=c99 -Wall -Wextra -Werror
# Without --gc-sections, newlib 4.5's libm brings stdio along, which needs system calls.
LDFLAGS = -nostartfiles -T link.ld -Wl,--gc-sections

SOURCES = port.c startup.c $(wildcard $(GENERATED)/*.c)

firmware.elf: $(SOURCES) $(wildcard $(GENERATED)/*.h) link.ld
	$(CC) $(CFLAGS) -I$(GENERATED) $(LDFLAGS) $(SOURCES) -lm -o $@

# Stands in for the board, and prints the name of its serial port.
.PHONY: emulate
emulate: firmware.elf
	qemu-system-arm -M mps2-an386 -display none -monitor none -nic none -serial pty -kernel $<
