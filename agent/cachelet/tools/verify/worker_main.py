"""One worker: `worker_main.py CPU BYTES`. It runs as a script, without the package.

For each deadline on standard input it copies memory until then, and answers with the bytes that it read and wrote, the
time at which it stopped, and the CPU time that it took. It exits as soon as its parent has gone.
"""

import mmap
import os
import sys
import time

# The interpreter takes about 1% of the time of such a copy. For a much larger one, libc would bypass the cache.
_CHUNK = 256 << 10


def main(cpu: int, size: int) -> None:
    parent = os.getppid()
    os.sched_setaffinity(0, {cpu})  # This comes first, so that the pages are on this CPU's NUMA node.
    memory = memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
    chunks = [memory[start : start + _CHUNK] for start in range(0, size - _CHUNK + 1, _CHUNK)]
    noise = os.urandom(_CHUNK)
    for chunk in chunks:  # Pages that were never written are all one page of zeros, which stays in the cache.
        chunk[:] = noise
    half, position = len(chunks) // 2, 0
    os.write(1, b"ready\n")
    for line in sys.stdin:
        deadline, first, cpu_time = float(line), position, time.process_time()
        while (now := time.monotonic()) < deadline:
            chunks[half + position % half][:] = chunks[position % half]
            position += 1
            if position % 256 == 0 and os.getppid() != parent:
                return
        os.write(1, f"{(position - first) * 2 * _CHUNK} {now} {time.process_time() - cpu_time}\n".encode())


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
