"""An RTSP camera on 127.0.0.1: it plays an H.264 file in a loop, as RTP interleaved in TCP.

with RtspServer(write_video(folder / "clip.mp4")) as server:
    frames = video.read([server.url])
    server.cut()
"""

import base64
import contextlib
import itertools
import re
import select
import socket
import socketserver
import struct
import threading
import time

import av
from av.bitstream import BitStreamFilterContext

_CLOCK = 90_000
_PAYLOAD = 1400
_SPS, _PPS, _FRAGMENT = 7, 8, 28


class RtspServer(socketserver.ThreadingTCPServer):
    """Each client gets the file from its start, at `speed` times its frame rate. `login` is "user:password".

    Attributes:
        url: the stream's address, without the login.
        flowing: an event; while it is clear, connections stay open and no video is sent.
        requested: an event, set by any request.
        answering: if false, requests get no answer.
        plays: how many clients have started to play.
    """

    def __init__(self, path, *, speed=1.0, login=None):
        self.units, self.rate = _access_units(path)
        super().__init__(("127.0.0.1", 0), _Client)
        self.speed, self.login, self.answering, self.plays = speed, login, True, 0
        self.url = f"rtsp://127.0.0.1:{self.server_address[1]}/camera"
        self.flowing, self.requested, self._clients = threading.Event(), threading.Event(), set()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def cut(self):
        """Drop every connection. New ones are accepted."""
        for client in list(self._clients):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def process_request(self, request, address):
        self._clients.add(request)
        super().process_request(request, address)

    def close_request(self, request):
        self._clients.discard(request)
        super().close_request(request)

    def server_close(self):
        """Drop every connection, and refuse new ones."""
        self.shutdown()
        self.socket.close()
        self.cut()
        super().server_close()


class _Client(socketserver.StreamRequestHandler):
    rbufsize = 0  # so that `select` sees all that is unread
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError, EOFError):
            while self._answer() != "PLAY":
                pass
            self.server.plays += 1
            self._play()

    def _answer(self):
        """Read one message, and return its method if it was granted."""
        first = self.rfile.read(1)
        if first == b"$":  # the client's RTCP report
            self._read(int.from_bytes(self._read(3)[1:], "big"))
            return None
        if not first:
            raise EOFError
        method, url, _ = (first + self.rfile.readline()).decode().split()
        lines = itertools.takewhile(bool, (line.decode().strip() for line in self.rfile))
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        self.server.requested.set()
        if not self.server.answering:
            return None
        status, fields, body = self._reply(method, url, headers)
        fields = {"CSeq": headers["cseq"], "Content-Length": len(body), **fields}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.wfile.write(f"RTSP/1.0 {status}\r\n{head}\r\n{body}".encode())
        if method == "TEARDOWN":
            raise EOFError
        return method if status.startswith("200") else None

    def _read(self, size):
        return self.request.recv(size, socket.MSG_WAITALL)

    def _reply(self, method, url, headers):
        server = self.server
        if server.login and headers.get("authorization") != f"Basic {_base64(server.login.encode())}":
            return "401 Unauthorized", {"WWW-Authenticate": 'Basic realm="camera"'}, ""
        if method == "OPTIONS":
            return "200 OK", {"Public": "OPTIONS, DESCRIBE, SETUP, PLAY, TEARDOWN"}, ""
        if not url.startswith(server.url):
            return "404 Not Found", {}, ""
        if method == "DESCRIBE":
            sets = ",".join(_base64(unit) for unit in server.units[0][1] if unit[0] & 31 in (_SPS, _PPS))
            lines = ["v=0", "o=- 0 0 IN IP4 127.0.0.1", "s=camera", "c=IN IP4 127.0.0.1", "t=0 0"]
            lines += ["m=video 0 RTP/AVP 96", f"a=rtpmap:96 H264/{_CLOCK}", "a=control:video"]
            lines += [f"a=fmtp:96 packetization-mode=1;sprop-parameter-sets={sets}", ""]
            return "200 OK", {"Content-Type": "application/sdp", "Content-Base": f"{server.url}/"}, "\r\n".join(lines)
        if method == "SETUP":
            if "TCP" not in headers["transport"]:
                return "461 Unsupported Transport", {}, ""
            return "200 OK", {"Session": "1", "Transport": "RTP/AVP/TCP;unicast;interleaved=0-1"}, ""
        return "200 OK", {"Session": "1"}, ""

    def _play(self):
        server, sequence, due = self.server, itertools.count(), time.monotonic()
        for lap in itertools.count():
            for seconds, units in server.units:
                due = max(due + 1 / (server.rate * server.speed), time.monotonic())
                self._wait(due)
                stamp = round((seconds + lap * len(server.units) / server.rate) * _CLOCK) % 2**32
                payloads = [payload for unit in units for payload in _payloads(unit)]
                packets = []
                for place, payload in enumerate(payloads, 1):
                    marker = 0x80 * (place == len(payloads))
                    header = struct.pack("!BBHII", 0x80, marker | 96, next(sequence) % 2**16, stamp, 1)
                    packets += [struct.pack("!cBH", b"$", 0, len(header) + len(payload)), header, payload]
                self.wfile.write(b"".join(packets))

    def _wait(self, due):
        """Answer requests until it is time for the next frame."""
        while True:
            pause = max(due - time.monotonic(), 0) if self.server.flowing.is_set() else 0.02
            if select.select([self.request], [], [], pause)[0]:
                self._answer()
            elif self.server.flowing.is_set():
                return


def _access_units(path):
    """Each frame's time and NAL units, in the order of decoding, and the frame rate."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        annex_b, start = BitStreamFilterContext("h264_mp4toannexb", stream), stream.start_time or 0
        packets = [out for packet in container.demux(stream) if packet.size for out in annex_b.filter(packet)]
        return [
            (float((packet.pts - start) * stream.time_base), re.split(b"\0{2,}\1", bytes(packet))[1:])
            for packet in packets
        ], float(stream.average_rate)


def _payloads(unit):
    """A NAL unit whole, or in the fragments (FU-A) of RFC 6184."""
    if len(unit) <= _PAYLOAD:
        return [unit]
    starts = range(1, len(unit), _PAYLOAD)
    return [
        bytes([unit[0] & 0xE0 | _FRAGMENT, 0x80 * (start == 1) | 0x40 * (start == starts[-1]) | unit[0] & 31])
        + unit[start : start + _PAYLOAD]
        for start in starts
    ]


def _base64(data):
    return base64.b64encode(data).decode()
