"""What a power cut could leave of the spill folders, worked out from daemon/trace.h's trace."""

import enum
import os
import struct
from collections import defaultdict

HEADER = struct.Struct("4Q")
SECTOR_BYTES = 512


class Kind(enum.IntEnum):
    WRITE = 0
    PUNCH = 1
    RESIZE = 2
    NAMES = 3
    SYNC = 4
    FAILED_SYNC = 5


class Image:
    """A sparse file: zeros follow `data` up to `size`."""

    def __init__(self, data=b"", size=0):
        self.data, self.size = bytearray(data), size

    def apply(self, kind, offset, size, payload):
        if kind == Kind.RESIZE:
            del self.data[size:]
            self.size = size
        elif kind == Kind.PUNCH:
            size = max(min(size, len(self.data) - offset), 0)
            self.data[offset : offset + size] = bytes(size)
        else:
            self.data.extend(bytes(max(offset - len(self.data), 0)))
            self.data[offset : offset + size] = payload
            self.size = max(self.size, offset + size)

    def save(self, path):
        path.write_bytes(self.data)
        os.truncate(path, self.size)


class File:
    def __init__(self):
        self._durable = Image()
        self.unsynced = []

    def sync(self):
        for change in self.unsynced:
            self._durable.apply(*change)
        self.unsynced.clear()

    def fail_sync(self):
        """As in Linux, the pages then count as clean, and no later sync writes them."""
        self.unsynced = [change for change in self.unsynced if change[0] != Kind.WRITE]

    def after_cut(self, random):
        """Each unsynced change is lost or kept, and a write may keep only a run of its sectors."""
        image = Image(self._durable.data, self._durable.size)
        for kind, offset, size, payload in self.unsynced if random else ():
            if kind == Kind.WRITE and random.random() < 0.5:
                start, end = sorted(random.randrange(0, size + 1, SECTOR_BYTES) for _ in range(2))
                image.apply(kind, offset + start, end - start, payload[start:end])
            elif random.random() < 0.5:
                image.apply(kind, offset, size, payload)
        return image


class Drive:
    def __init__(self, trace, folders):
        self._trace = trace
        self._files = defaultdict(File)
        # For each folder, its listing at the last sync and every one since.
        self._listings = {folder.stat().st_ino: [{}] for folder in folders}
        self.position = 0

    def advance(self):
        """Yields after each event of the trace that concerns the folders."""
        trace = memoryview(self._trace.read_bytes())
        while self.position + HEADER.size <= len(trace):
            kind, inode, offset, size = HEADER.unpack_from(trace, self.position)
            start = self.position + HEADER.size
            end = start + (size if kind in (Kind.WRITE, Kind.NAMES) else 0)
            if end > len(trace):
                return
            self.position = end
            if self._take(kind, inode, offset, size, trace[start:end]):
                yield Kind(kind)

    def _take(self, kind, inode, offset, size, payload):
        if kind == Kind.NAMES:
            lines = (line.split() for line in str(payload, "ascii").splitlines())
            listing = {name: self._files[int(number)] for number, name in lines}
            if listing == self._listings[inode][-1]:
                return False
            self._listings[inode].append(listing)
        elif inode in self._listings:
            if kind == Kind.SYNC:
                del self._listings[inode][:-1]
        elif inode not in self._files:
            return False
        elif kind == Kind.SYNC:
            self._files[inode].sync()
        elif kind == Kind.FAILED_SYNC:
            self._files[inode].fail_sync()
        else:
            self._files[inode].unsynced.append((kind, offset, size, payload))
        return True

    def cut(self, folders, random=None):
        """Fills empty folders with what is left. Without `random`, all that is unsynced is lost."""
        for folder, listings in zip(folders, self._listings.values(), strict=True):
            for name in sorted(set().union(*listings)):
                file = (random.choice(listings) if random else listings[0]).get(name)
                if file:
                    file.after_cut(random).save(folder / name)
