# `make` trains the model, builds the firmware and runs it under QEMU; see docs/streaming.md.
BUILD ?= build
PYTHON ?= python
HOP = 8
CC = arm-none-eabi-gcc
CFLAGS = -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -O2 -std=c99 -Wall -Wextra -Werror
LDFLAGS = -nostartfiles -T ../board_port/link.ld -Wl,--gc-sections

.PHONY: run
run: $(BUILD)/firmware.elf
	qemu-system-arm -M mps2-an386 -display none -monitor none -nic none -no-reboot \
		-serial stdio -kernel $<

$(BUILD)/firmware.elf: main.c board.c $(BUILD)/motion.c board.h
	$(CC) $(CFLAGS) -I$(BUILD) $(LDFLAGS) $(filter %.c,$^) -lm -o $@

$(BUILD)/motion.c: $(BUILD)/motion.relay Makefile
	$(PYTHON) -m cgen compile $< --target cortex-m4 --hop $(HOP) -o $(BUILD)

$(BUILD)/motion.relay: train.py
	mkdir -p $(BUILD)
	$(PYTHON) train.py $@
