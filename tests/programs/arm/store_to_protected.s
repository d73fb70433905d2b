        .include "fault.inc"
        store_after PROT, READ
