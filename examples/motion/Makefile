# `make` trains the model, builds the firmware and runs it under QEMU; see docs/streaming.md.
BUILD ?= build
PYTHON ?= python
HOP = 8
SOURCES = main.c sensor.c sensor.h $(BUILD)/motion.c
include ../emulated_board/board.mk

$(BUILD)/motion.c: $(BUILD)/motion.relay Makefile
	$(PYTHON) -m cgen compile $< --target cortex-m4 --hop $(HOP) -o $(BUILD)

$(BUILD)/motion.relay: train.py
	mkdir -p $(BUILD)
	$(PYTHON) train.py $@
