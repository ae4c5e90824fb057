"""Trial certificates, and the ways to call a node that uses them."""

import asyncio

import grpc

import rankband
from rankband.transport.credentials import Credentials, KeyPair
from rankband.transport.grpc_network import GrpcNetwork
from rankband_ops.local.certificates import write_trial_files
from tests.node.api.stub import CHANNEL_OPTIONS

ELSEWHERE = "192.0.2.1:7400"  # Only ever checked, never bound or called.


class Files:
    def __init__(self, folder):
        write_trial_files(folder)
        self.folder, self.ca = folder, folder / "ca.pem"
        self.root = (folder / "root.token").read_text().strip()
        self.tls_flags = [
            f"--tls-cert={folder}/node.pem",
            f"--tls-key={folder}/node.key",
            f"--tls-ca={self.ca}",
        ]
        self.flags = [*self.tls_flags, f"--root-token-file={folder}/root.token"]

    def pair(self, stem):
        return KeyPair.read(self.folder / f"{stem}.pem", self.folder / f"{stem}.key")

    def connect(self, address, token=None):
        return rankband.connect(address, tls=self.ca, token=self.root if token is None else token)

    def channel(self, address, token="", own=None):
        key, chain = (own.key, own.certificate) if own else (None, None)
        credentials = grpc.ssl_channel_credentials(self.ca.read_bytes(), key, chain)
        if token:
            bearer = grpc.access_token_call_credentials(token)
            credentials = grpc.composite_channel_credentials(credentials, bearer)
        return grpc.secure_channel(address, credentials, CHANNEL_OPTIONS)

    def calls(self, address, token, *calls, own=None):
        """The reply or the error of each internal method and request."""

        async def run():
            network = GrpcNetwork(Credentials(True, self.ca.read_bytes(), own, token=token))
            try:
                attempts = (network.call(address, "", *call) for call in calls)
                return await asyncio.gather(*attempts, return_exceptions=True)
            finally:
                await network.close()

        return asyncio.run(run())
