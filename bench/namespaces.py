#!/usr/bin/env python3
"""Runs a cluster across three network namespaces, and checks that a capture of their links shows no token and no row.

Usage: bench/namespaces.py BINARY [ROWS] [capture] [time]

The scheduler and the client are in one namespace, and a worker in each of the others. A bridge in the first joins them,
so results, shuffled rows and the scheduler's calls all cross a link that is captured. The namespaces have no way out,
and are removed at the end. ROWS is 8,000,000 by default.

It needs Linux, root, iproute2 and tcpdump. Exits 1 if a target is missed.
"""

import hashlib
import os
import re
import secrets
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from figures import Figure, report

ADDRESSES = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
PORT = 50050
FILES = 8
RUNS = 5
# Each key is random behind this mark, so the compression of shuffled rows leaves some of them whole.
MARK = "row~"
KEY = re.compile(rf"{MARK}[0-9a-f]{{24}}".encode())
QUERY = "SELECT key, sum(units) AS units FROM 'rows/*.csv' GROUP BY key"
LISTEN = "import socket; s = socket.create_server(('', 9)); print(flush=True); s.accept()[0].makefile('rb').read()"
SEND = "import socket, sys; socket.create_connection((sys.argv[1], 9)).sendall(sys.stdin.buffer.read())"

Process = subprocess.Popen[str]
Ends = tuple[str, int, str, int]


class Lab(NamedTuple):
    binary: str
    scratch: Path
    hosts: list[str]
    token: str
    expected: list[str]

    def start(self, host: int, *command: str) -> Process:
        environment = {"PATH": os.environ["PATH"], "TMPDIR": str(self.scratch), "CHUNKMILL_TOKEN": self.token}
        command, pipe = ("ip", "netns", "exec", self.hosts[host], *command), subprocess.PIPE
        return subprocess.Popen(command, cwd=self.scratch, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    @contextmanager
    def running(self, host: int, *command: str) -> Iterator[Process]:
        process = self.start(host, *command)
        try:
            yield process
        finally:
            process.terminate()
            process.wait()

    @contextmanager
    def cluster(self, places: Sequence[tuple[int, str]]) -> Iterator[str]:
        """A scheduler at the first host and address, and a worker at each of the others. Gives its address."""
        address = f"{places[0][1]}:{PORT}"
        with ExitStack() as stack:
            scheduler = stack.enter_context(self.running(places[0][0], self.binary, "scheduler", "--bind", address))
            wait_for(scheduler, "listening on")
            for host, bind in places[1:]:
                worker = (self.binary, "worker", "--cluster", address, "--bind", bind, "--threads", "1")
                wait_for(stack.enter_context(self.running(host, *worker)), "listening on")
                wait_for(scheduler, "has joined")
            yield address

    def query(self, cluster: str) -> tuple[float, bool]:
        """How long the job takes, and whether its rows are right."""
        start = time.perf_counter()
        client = self.start(0, self.binary, "sql", QUERY, "--cluster", cluster, "-o", "result.csv")
        complaint = client.communicate()[1]
        seconds = time.perf_counter() - start
        if client.returncode:
            sys.exit(complaint)
        return seconds, sorted((self.scratch / "result.csv").read_text().splitlines()[1:]) == self.expected

    @contextmanager
    def capturing(self, name: str) -> Iterator[Path]:
        """Every packet that a worker's namespace sends or receives passes the bridge."""
        flags = ("-i", "bridge0", "-n", "-B", "524288", "-Z", "root", "-w", name, "tcp")
        with self.running(0, "tcpdump", *flags) as tcpdump:
            wait_for(tcpdump, "listening on")
            yield self.scratch / name
            # The kernel hands packets over once a second.
            time.sleep(2)
            tcpdump.terminate()
            if not wait_for(tcpdump, "dropped by kernel").startswith("0 "):
                sys.exit("the capture has lost packets; use fewer rows")


ACROSS = list(enumerate(ADDRESSES))
LOOPBACK = [(0, "127.0.0.1")] * 3


def wait_for(process: Process, news: str) -> str:
    assert process.stderr
    log = ""
    for line in process.stderr:
        if news in line:
            return line
        log += line
    sys.exit(f"{process.args!r} has ended:\n{log}")


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def namespaces() -> Iterator[list[str]]:
    hosts = [f"chunkmill-{os.getpid()}-{number}" for number in range(len(ADDRESSES))]
    with ExitStack() as stack:
        for host in hosts:
            ip(f"netns add {host}")
            stack.callback(ip, f"netns delete {host}")
            ip(f"-n {host} link set lo up")
        ip(f"-n {hosts[0]} link add bridge0 up type bridge")
        ip(f"-n {hosts[0]} address add {ADDRESSES[0]}/24 dev bridge0")
        for number, host in list(enumerate(hosts))[1:]:
            ip(f"-n {hosts[0]} link add veth{number} type veth peer name eth0 netns {host}")
            ip(f"-n {hosts[0]} link set veth{number} master bridge0 up")
            ip(f"-n {host} address add {ADDRESSES[number]}/24 dev eth0")
            ip(f"-n {host} link set eth0 up")
        yield hosts


def write_rows(folder: Path, rows: int) -> list[str]:
    """Returns the lines that the query should give, sorted. Each key is in every file."""
    folder.mkdir()
    keys = [MARK + hashlib.sha256(str(number).encode()).hexdigest()[:24] for number in range(rows // FILES)]
    totals: Counter[str] = Counter()
    for file in range(FILES):
        units = {key: (number + file) % 13 for number, key in enumerate(keys)}
        (folder / f"{file}.csv").write_text("key,units\n" + "".join(f"{key},{count}\n" for key, count in units.items()))
        totals.update(units)
    return sorted(f"{key},{total}" for key, total in totals.items())


def read_streams(capture: Path) -> dict[Ends, bytes]:
    """The bytes of each direction of each TCP connection, put in order again."""
    data, position = memoryview(capture.read_bytes()), 24
    starts: dict[Ends, int] = {}
    segments: dict[Ends, list[tuple[int, memoryview]]] = defaultdict(list)
    while position < len(data):
        (length,) = struct.unpack_from("=I", data, position + 8)
        packet, position = data[position + 16 + 14 : position + 16 + length], position + 16 + length
        tcp = packet[(packet[0] & 15) * 4 : int.from_bytes(packet[2:4], "big") or None]
        source_port, port, sequence = struct.unpack_from(">HHI", tcp)
        ends = (".".join(map(str, packet[12:16])), source_port, ".".join(map(str, packet[16:20])), port)
        if tcp[13] & 2:
            starts[ends] = sequence + 1
        elif payload := tcp[(tcp[12] >> 4) * 4 :]:
            segments[ends].append(((sequence - starts[ends]) % 2**32, payload))
    streams = {}
    for ends, parts in segments.items():
        stream = bytearray()
        for offset, payload in sorted(parts, key=lambda part: part[0]):
            if offset > len(stream):
                sys.exit(f"the capture has a gap in {ends}")
            stream[offset : offset + len(payload)] = payload
        streams[ends] = bytes(stream)
    return streams


def is_tls(stream: bytes) -> bool:
    """Whether it is one greeting and then only encrypted records. A search alone would miss text that is compressed."""
    position, kinds = 0, bytearray()
    while position + 5 <= len(stream):
        kinds.append(stream[position])
        position += 5 + int.from_bytes(stream[position + 3 : position + 5], "big")
    return re.fullmatch(b"\x16\x14?\x17*", kinds) is not None


class Findings(NamedTuple):
    tokens: int
    rows: int
    plain_streams: int

    @classmethod
    def of(cls, streams: Sequence[bytes], token: str) -> "Findings":
        spellings = [token.encode(), token.encode().hex().encode(), bytes.fromhex(token)]
        return cls(
            sum(stream.count(spelling) for stream in streams for spelling in spellings),
            sum(len(KEY.findall(stream)) for stream in streams),
            sum(not is_tls(stream) for stream in streams),
        )

    def __str__(self) -> str:
        return f"{self.tokens}, {self.rows}, {self.plain_streams}"


def capture(lab: Lab) -> Iterator[Figure]:
    with lab.capturing("cluster.pcap") as file, lab.cluster(ACROSS) as address:
        _, is_right = lab.query(address)
    yield Figure("across three namespaces: rows", "right" if is_right else "wrong", "right", is_right)
    streams = read_streams(file)
    # A capture that missed the traffic would show nothing either.
    scheduler, *workers = ADDRESSES
    for name, sources, targets, least in [
        ("the scheduler's calls", [scheduler], workers, 1),
        ("results", workers, [scheduler], 4 * len(lab.expected)),
        ("shuffled rows", workers, workers, 4 * len(lab.expected)),
    ]:
        is_control = sources == [scheduler]
        size = sum(
            len(stream)
            for (source, source_port, target, port), stream in streams.items()
            if source in sources and target in targets and (PORT in (source_port, port)) == is_control
        )
        yield Figure(f"captured: {name}", f"{size:,} bytes", f"at least {least:,}", size >= least)
    found = Findings.of(list(streams.values()), lab.token)
    yield Figure("captured: tokens, rows, streams that are not TLS", str(found), "none", not any(found))

    with lab.capturing("control.pcap") as file, lab.running(0, sys.executable, "-c", LISTEN) as receiver:
        assert receiver.stdout
        receiver.stdout.readline()
        lab.start(1, sys.executable, "-c", SEND, ADDRESSES[0]).communicate("\n".join([lab.token, *lab.expected[:1000]]))
        receiver.wait()
    found = Findings.of(list(read_streams(file).values()), lab.token)
    yield Figure("a plain-text control: the same three counts", str(found), "some of each", all(found))


def timing(lab: Lab) -> Iterator[Figure]:
    with lab.cluster(ACROSS) as across, lab.cluster(LOOPBACK) as loopback:
        rounds = [[lab.query(address) for address in (across, loopback)] for _ in range(RUNS)]
    far, near = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds))
    is_right = all(is_right for runs in rounds for _, is_right in runs)
    yield Figure(f"across namespaces, and on loopback (medians of {RUNS})", f"{far:.2f} s, {near:.2f} s")
    yield Figure("the rows of all those runs", "right" if is_right else "wrong", "right", is_right)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    binary, *parts = sys.argv[1:]
    rows = int(parts.pop(0)) if parts and parts[0].isdigit() else 8_000_000
    # So that the namespaces are removed then too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with tempfile.TemporaryDirectory() as scratch, namespaces() as hosts:
        expected = write_rows(Path(scratch, "rows"), rows)
        lab = Lab(os.path.abspath(binary), Path(scratch), hosts, secrets.token_hex(16), expected)
        report({"capture": capture, "time": timing}, parts, lab)


if __name__ == "__main__":
    main()
