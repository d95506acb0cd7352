# Builds $(SOURCES) in $(BUILD) for QEMU's mps2-an386, and runs the result.
BOARD = ../emulated_board
CC = arm-none-eabi-gcc
CFLAGS = -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -O2 -std=c99 -Wall -Wextra -Werror
LDFLAGS = -nostartfiles -T ../board_port/link.ld -Wl,--gc-sections

.PHONY: run
run: $(BUILD)/firmware.elf
	qemu-system-arm -M mps2-an386 -display none -monitor none -nic none -no-reboot \
		-serial stdio -kernel $<

$(BUILD)/firmware.elf: $(SOURCES) $(BOARD)/board.c $(BOARD)/board.h
	$(CC) $(CFLAGS) -I$(BUILD) -I$(BOARD) $(LDFLAGS) $(filter %.c,$^) -lm -o $@
