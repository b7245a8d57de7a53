$(BUILD)/test/runtime/packing_test: $(call objects,test/runtime/stand_in_board.c)
