"""Proxy settings in the environment. The proxy and the server are both mocks on loopback."""

import os
import select
import socket
import sys
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from tests.sync.helpers import INCOMES, get_outcomes
from tsna_sdk import SyncError, sync


class SocksHandler(BaseRequestHandler):
    """A SOCKS5 proxy that relays every connection to the server's `target_port` on loopback."""

    def handle(self):
        self.server.connection_count += 1
        self.request.recv(1024)
        self.request.sendall(self.server.greeting)
        if not self.request.recv(1024):
            return
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            peers = {self.request: target, target: self.request}
            while True:
                readable, _, _ = select.select(list(peers), [], [])
                if not (data := readable[0].recv(65536)):
                    return
                peers[readable[0]].sendall(data)


@pytest.fixture
def proxy(central, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as server:
        server.host = f"127.0.0.1:{server.server_address[1]}"
        server.target_port = int(central.host.rpartition(":")[2])
        server.greeting = b"\x05\x00"
        server.connection_count = 0
        monkeypatch.setenv("ALL_PROXY", f"socks5://{server.host}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_loopback_server_bypasses_proxy(trial, central, proxy):
    assert sync.run(trial, login=central.login)
    assert proxy.connection_count == 0


class TestRemoteServer:
    @pytest.fixture(autouse=True)
    def remote_server(self, monkeypatch):
        """Make the client treat the mock server as remote, so that it uses the proxy."""
        monkeypatch.setattr("tsna_sdk.sync.http_client.is_loopback", lambda _: False)

    @pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
    def test_socks_proxy_is_used(self, trial, central, proxy, monkeypatch, scheme):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{proxy.host}")
        sync.run(trial, login=central.login)
        assert proxy.connection_count > 0
        assert get_outcomes(trial) == INCOMES

    @pytest.mark.parametrize("url", ["socks://ada:hunter2@{}", "socks4://ada:hunter2@{}", "socks5://ada:hunter2@{}x"])
    def test_invalid_proxy_url_error_omits_password(self, trial, central, proxy, monkeypatch, url):
        monkeypatch.setenv("ALL_PROXY", url.format(proxy.host))
        with pytest.raises(SyncError, match="socks5://") as raised:
            sync.run(trial, login=central.login)
        assert "hunter2" not in str(raised.value)

    @pytest.mark.parametrize("greeting", [b"\x05\xff", b"HTTP/1.1 400"], ids=["refused", "not SOCKS"])
    def test_failed_handshake_error_names_proxy(self, trial, central, proxy, greeting):
        proxy.greeting = greeting
        with pytest.raises(SyncError, match="through the proxy"):
            sync.run(trial, login=central.login)

    def test_stopped_proxy_error_names_proxy(self, trial, central, proxy):
        proxy.shutdown()
        proxy.server_close()
        with pytest.raises(SyncError, match="through the proxy"):
            sync.run(trial, login=central.login)

    def test_missing_socks_package_error_names_extra(self, trial, central, proxy, monkeypatch):
        monkeypatch.setitem(sys.modules, "socksio", None)
        with pytest.raises(SyncError, match=r"socksio.*\[sync\]"):
            sync.run(trial, login=central.login)
