"""games.py FOLDER: writes one tiny game for each of five consoles. None needs a BIOS.

All play alike. The player is two little-endian 16-bit values: health, which starts at 1,000, and
then gold. Each frame takes one point of health and adds three of gold. Each cartridge has
battery-backed RAM, which the game leaves alone.
"""

import sys
from pathlib import Path

KIB = 1024

# The player is at 02000100, and 03000000 points to it. The screen fades with the health.
ARM7 = """
    e3a00301          mov  r0, #0x04000000
    e3a01000          mov  r1, #0
    e1c010b0          strh r1, [r0]           turns the screen on
    e3a0340e          mov  r3, #0x0e000000
    e5d31000          ldrb r1, [r3]           shows the emulator which kind of save RAM this is
    e3a02402          mov  r2, #0x02000000
    e2822c01          add  r2, r2, #0x100
    e3a03403          mov  r3, #0x03000000
    e5832000          str  r2, [r3]
    e3a03405          mov  r3, #0x05000000
    e3a01ffa          mov  r1, #1000
    e1c210b0          strh r1, [r2]
    e1d010b6   wait:  ldrh r1, [r0, #6]       the line that is being drawn
    e3510050          cmp  r1, #80
    1afffffc          bne  wait
    e1d210b0          ldrh r1, [r2]
    e2411001          sub  r1, r1, #1
    e1c210b0          strh r1, [r2]
    e1a012a1          lsr  r1, r1, #5
    e1c310b0          strh r1, [r3]           the backdrop's colour
    e1d210b2          ldrh r1, [r2, #2]
    e2811003          add  r1, r1, #3
    e1c210b2          strh r1, [r2, #2]
    e1d010b6   leave: ldrh r1, [r0, #6]
    e3510050          cmp  r1, #80
    0afffffc          beq  leave
    eafffff0          b    wait
"""

# The player is at c010. The stack pointer serves as the one register that stores 16 bits at once.
SM83 = """
    f3                di
    31e803            ld   sp, 1000
    0810c0            ld   (c010), sp
    310000            ld   sp, 0
    0812c0            ld   (c012), sp
    f044       wait:  ldh  a, (44)            the line that is being drawn
    fe50              cp   80
    20fa              jr   nz, wait
    2110c0            ld   hl, c010
    2a                ld   a, (hl+)
    66                ld   h, (hl)
    6f                ld   l, a
    2b                dec  hl
    f9                ld   sp, hl
    0810c0            ld   (c010), sp
    2112c0            ld   hl, c012
    2a                ld   a, (hl+)
    66                ld   h, (hl)
    6f                ld   l, a
    f9                ld   sp, hl
    e803              add  sp, 3
    0812c0            ld   (c012), sp
    f044       leave: ldh  a, (44)
    fe50              cp   80
    28fa              jr   z, leave
    18db              jr   wait
"""

# The player is at 0010, on the NES and on the SNES, whose CPU starts as a 6502. PORT enables the
# interrupt at each frame's end. A NES ignores that port at first, so the loop keeps writing it.
MOS6502_RESET = """
    78                sei
    a2ff              ldx  #ff
    9a                txs
    a9e8              lda  #e8
    8510              sta  10
    a903              lda  #03
    8511              sta  11
    a900              lda  #0
    8512              sta  12
    8513              sta  13
    a280              ldx  #80
    8ePORT     loop:  stx  PORT
    d0fb              bne  loop
"""
MOS6502_INTERRUPT = """
    38                sec
    a510              lda  10
    e901              sbc  #1
    8510              sta  10
    a511              lda  11
    e900              sbc  #0
    8511              sta  11
    18                clc
    a512              lda  12
    6903              adc  #3
    8512              sta  12
    a513              lda  13
    6900              adc  #0
    8513              sta  13
    40                rti
"""


def code(listing: str, step: int = 1) -> bytes:
    """The first column of a listing. A step of -1 reverses each instruction's bytes."""
    return b"".join(bytes.fromhex(line.split()[0])[::step] for line in listing.strip().split("\n"))


def image(size: int, pieces: dict[int, bytes]) -> bytes:
    contents = bytearray(size)
    for offset, piece in pieces.items():
        contents[offset:offset + len(piece)] = piece
    return bytes(contents)


def game_boy_advance() -> bytes:
    branch_over_header = bytes.fromhex("2e0000ea")
    return image(32 * KIB, {0: branch_over_header, 0xa0: b"TINY", 0xb2: b"\x96",
                            0xc0: code(ARM7, -1)})


def game_boy(color: bool) -> bytes:
    jump_over_header = bytes.fromhex("00c35001")
    signature = bytes.fromhex("ceed6666")
    mbc1_with_32k_of_save_ram = bytes.fromhex("030003")
    return image(32 * KIB, {0x100: jump_over_header, 0x104: signature, 0x134: b"TINY",
                            0x143: b"\x80" if color else b"\0",
                            0x147: mbc1_with_32k_of_save_ram, 0x150: code(SM83)})


def mos6502_rom(port: str, header: dict[int, bytes]) -> bytes:
    """32 KiB that the console shows at 8000."""
    interrupt_and_reset_vectors = bytes.fromhex("00810080")
    return image(32 * KIB, {0: code(MOS6502_RESET.replace("PORT", port)),
                            0x100: code(MOS6502_INTERRUPT),
                            0x7ffa: interrupt_and_reset_vectors, **header})


def nes() -> bytes:
    two_code_banks_one_of_tiles_and_a_battery = bytes.fromhex("020102")
    header = image(16, {0: b"NES\x1a", 4: two_code_banks_one_of_tiles_and_a_battery})
    return header + mos6502_rom("0020", {}) + bytes(8 * KIB)


def snes() -> bytes:
    lorom_with_8k_of_save_ram = bytes.fromhex("2002050301")
    return mos6502_rom("0042", {0x7fc0: b"TINY".ljust(21), 0x7fd5: lorom_with_8k_of_save_ram,
                                0x7fdc: bytes.fromhex("aaaa5555")})


def main(folder: Path) -> None:
    games = {"gba": game_boy_advance(), "gb": game_boy(False), "gbc": game_boy(True),
             "nes": nes(), "sfc": snes()}
    folder.mkdir(exist_ok=True)
    for extension, contents in games.items():
        (folder / f"tiny.{extension}").write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
