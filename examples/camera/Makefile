# `make` builds the firmware and runs it under QEMU; see docs/streaming.md.
BUILD ?= build
PYTHON ?= python
SOURCES = main.c camera.c camera.h $(BUILD)/digits.c $(BUILD)/pictures.h
include ../emulated_board/board.mk

$(BUILD)/digits.c: ../digits/digits.relay Makefile
	$(PYTHON) -m cgen compile $< --target cortex-m4 --io rows --step 2000 -o $(BUILD)

$(BUILD)/pictures.h: pictures.py ../digits/samples.npz
	mkdir -p $(BUILD)
	$(PYTHON) $^ $@
