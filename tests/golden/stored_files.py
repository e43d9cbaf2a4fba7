"""Format 1 as docs/formats.md has it, sharing no code with the daemon."""

import struct
from typing import NamedTuple

ORIGIN, EXTENT, BEGIN, TENSOR, PUBLISH, DROP, DOUBT = range(1, 8)
HEADER_BYTES = 32


class Record(NamedTuple):
    type: int
    body: bytes

    def sealed(self):
        rest = struct.pack("<II", len(self.body), self.type) + self.body
        return struct.pack("<I", crc32c(rest)) + rest


def crc32c(data):
    state = 0xFFFFFFFF
    for byte in data:
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ (0x82F63B78 if state & 1 else 0)
    return state ^ 0xFFFFFFFF


def read_log(path):
    """The records of a journal or a version file, and the bytes past them."""
    data = path.read_bytes()
    end = int.from_bytes(data[16:22], "little")
    records, at = [], HEADER_BYTES
    while at < end:
        size, kind = struct.unpack_from("<II", data, at + 4)
        records.append(Record(kind, data[at + 12 : at + 12 + size]))
        at += 12 + size
    return records, data[end:]


def rewrite_log(path, records, tail=b""):
    header = path.read_bytes()[:HEADER_BYTES]
    body = b"".join(record.sealed() for record in records)
    end = HEADER_BYTES + len(body)
    end |= (crc32c(struct.pack("<Q", end)) & 0xFFFF) << 48
    path.write_bytes(header[:16] + struct.pack("<Q", end) + header[24:] + body + tail)


def set_origin(journal, boot_id, device, inode, arena_path):
    (origin, *rest), tail = read_log(journal)
    path = str(arena_path).encode()
    body = struct.pack("<40sQQ", boot_id, device, inode) + origin.body[56:72]
    body += struct.pack("<I", len(path)) + path
    rewrite_log(journal, [Record(ORIGIN, body), *rest], tail)


def runs_of(extent):
    """(offset, size, file) of each."""
    (count,) = struct.unpack_from("<Q", extent.body, 24)
    return list(struct.iter_unpack("<QQQ", extent.body[32 : 32 + 24 * count]))


def read_pins(path):
    """(offset, size, client id) of each slot in use."""
    slots = struct.iter_unpack("<QQiIII", path.read_bytes()[HEADER_BYTES:])
    return [(offset, size, client) for offset, size, _, _, client, checksum in slots if checksum]
