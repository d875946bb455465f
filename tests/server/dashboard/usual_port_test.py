"""The default HTTP port. The test runs in a network of its own, where that port is free."""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import unittest
from urllib.parse import urlsplit

from served import Folder, Server

USUAL = "127.0.0.1:50080"
UNSHARE = ["unshare", "--map-root-user", "--net"]


class UsualPort(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(Folder())

    def start(self, *words):
        process = self.folder.start(*words, "--json")
        said = json.loads(process.stdout.readline())
        address = urlsplit(said["url"]).netloc if "url" in said else said["http_address"]
        server = Server(self.folder, process, address)
        self.assertEqual(server.fetch("/").status, 200)
        return server

    def test_the_first_takes_it_and_the_next_gives_way(self):
        for first, second in [("serve", "dashboard"), ("dashboard", "serve")]:
            servers = [self.start(first), self.start(second)]
            self.assertEqual([each.address == USUAL for each in servers], [True, False])
            for server in servers:
                server.stop()

    def test_a_server_on_any_port_leaves_it_alone(self):
        self.assertNotEqual(self.start("serve", "--listen", "0").address, USUAL)

    def test_a_port_that_was_asked_for_never_gives_way(self):
        self.start("dashboard")
        for command in ("dashboard", "serve"):
            refused = self.folder.run(command, "--http", "50080")
            self.assertNotEqual(refused.returncode, 0)
            self.assertIn(f"cannot listen on {USUAL}", refused.stderr)


def raise_loopback():
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sh22x", b"lo", up))


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        raise_loopback()
        unittest.main(argv=sys.argv[:1])
    if subprocess.run([*UNSHARE, "true"]).returncode != 0:
        print("Skipped: this system gives no network namespace", file=sys.stderr)
        sys.exit(77)
    sys.exit(subprocess.run([*UNSHARE, sys.executable, __file__, "--inside"]).returncode)
