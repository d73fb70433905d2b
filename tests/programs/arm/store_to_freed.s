        .include "fault.inc"
        store_after FREE, 0
