"""What a node refuses to start with, and the files for a trial."""

import stat
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

import rankband
from rankband_coordinator.metadata.etcd_login import EtcdUser
from rankband_node.auth.certificate import check_for_peers, read_key_pair
from rankband_node.auth.security import NODE_NAME, Security, read_root_tokens
from rankband_node.server import ServerOptions, _check_addresses
from rankband_ops.local.certificates import write_trial_files
from rankband_ops.local.cluster import LocalCluster
from tests.node.auth.files import ELSEWHERE
from tests.ops.cli.running import Command

PEM = serialization.Encoding.PEM


def self_signed(folder, key, *extensions, days=(-1, 1)):
    """The paths of a node's certificate and its key."""
    name = x509.Name.from_rfc4514_string("CN=test")
    start, end = (datetime.now(UTC) + timedelta(each) for each in days)
    overlay = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    for extension in (x509.SubjectAlternativeName([x509.DNSName(NODE_NAME)]), *extensions):
        overlay = overlay.add_extension(extension, critical=False)
    form = PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "own.pem").write_bytes(overlay.sign(key, hashes.SHA256()).public_bytes(PEM))
    (folder / "own.key").write_bytes(key.private_bytes(*form))
    return folder / "own.pem", folder / "own.key"


def test_beyond_loopback_a_node_needs_tls_and_tokens(files, tmp_path, caplog):
    def check(listen=ELSEWHERE, etcd=(), peer_listen=None, peer_advertise=None, **security):
        options = {"peer_listen": peer_listen, "peer_advertise": peer_advertise}
        options["security"] = Security(**security)
        _check_addresses(ServerOptions(tmp_path, listen, etcd, **options))

    own, ca, local = files.pair("node"), files.ca.read_bytes(), "127.0.0.1:0"
    check(own=own, root_tokens=[files.root])
    assert not caplog.text
    check(insecure=True)
    assert f"serving at {ELSEWHERE} without TLS" in caplog.text
    cluster = {"listen": local, "etcd": [local]}
    for arguments, cause in (
        ({"listen": "0.0.0.0:0"}, r"needs TLS \(.*\) and tokens"),
        ({"own": own}, "needs tokens"),
        ({"root_tokens": [files.root]}, "needs TLS"),
        (cluster | {"own": own, "ca": ca, "peer_listen": ELSEWHERE}, "needs tokens"),
        (cluster | {"root_tokens": [files.root]}, "a cluster with tokens needs TLS"),
        (cluster | {"own": own}, "needs --tls-ca"),
        (cluster | {"peer_listen": ELSEWHERE}, r"needs TLS \(.*\) and tokens"),
        (cluster | {"peer_listen": "7401"}, "--peer-listen: an address must look like"),
        (cluster | {"peer_advertise": local}, "--peer-advertise needs the real port"),
        (cluster | {"own": files.pair("etcd"), "ca": ca}, "must have the DNS name"),
        ({"listen": local, "etcd": [ELSEWHERE], "etcd_user": EtcdUser("u", "p")}, "in plaintext"),
        ({"listen": local, "etcd_user": EtcdUser("u", "p")}, "add --etcd"),
    ):
        with pytest.raises(rankband.InvalidArgument, match=cause):
            check(**arguments)


def test_a_local_cluster_stays_on_loopback():
    with pytest.raises(rankband.InvalidArgument, match="use loopback"):
        LocalCluster(listen=ELSEWHERE).__enter__()


def test_a_certificate_that_would_fail_every_handshake_is_refused(tmp_path):
    usual, unusual = (ec.generate_private_key(each) for each in (ec.SECP384R1(), ec.SECP521R1()))
    for key, days, cause in (
        (usual, (-2, -1), "own.pem is valid only from"),
        (usual, (1, 2), "own.pem is valid only from"),
        (unusual, (-1, 1), "own.key must be an RSA, P-256 or P-384 key"),
    ):
        with pytest.raises(rankband.InvalidArgument, match=cause):
            read_key_pair(*self_signed(tmp_path, key, days=days))
    only_server = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    own = read_key_pair(*self_signed(tmp_path, usual, only_server)).certificate
    with pytest.raises(rankband.InvalidArgument, match="both server and client use"):
        check_for_peers(own, own, NODE_NAME)


def test_a_node_must_trust_its_own_ca_among_any_others(files, tmp_path):
    key, other = rsa.generate_private_key(65_537, 2_048), files.ca.read_bytes()
    own = read_key_pair(*self_signed(tmp_path, key)).certificate
    check_for_peers(own, other + own, NODE_NAME)
    with pytest.raises(rankband.InvalidArgument, match="not from a CA in --tls-ca"):
        check_for_peers(own, other, NODE_NAME)


def test_a_bad_root_token_file_is_named_and_its_text_is_not(tmp_path):
    path = tmp_path / "root.token"
    for content, cause in (
        (b"\n", "is empty"),
        (b"hunter2", "at least 32 random characters"),
        (b"x" * 32 + b"\nhunter2", "at least 32 random characters"),
        ((b"hunter2" * 5 + b"\n") * 9, "at most 8 root tokens"),
        (b"hunter2 \xff" * 9, "without spaces"),
    ):
        path.write_bytes(content)
        with pytest.raises(rankband.InvalidArgument, match=f"root.token.*{cause}") as error:
            read_root_tokens(path)
        assert "hunter2" not in str(error.value)


def test_serve_refuses_in_one_line(files, tmp_path):
    serve = ("serve", "--data", tmp_path / "data", "--listen", "127.0.0.1:0")
    line = Command().failure(*serve, "--etcd", "127.0.0.1:0", "--advertise", ELSEWHERE)
    assert "is not loopback" in line
    assert "--insecure" in line
    mismatch = ("--tls-cert", files.folder / "node.pem", "--tls-key", files.folder / "etcd.key")
    assert "not a certificate and its" in Command().failure(*serve, *mismatch)
    line = Command().failure(*serve, "--root-token-file", files.root)
    assert line == "rankband: cannot read the file with the root token: No such file or directory"


def test_certs_keeps_secrets_private_and_overwrites_nothing(tmp_path):
    written = Command().json("certs", tmp_path, "--host", "db.example", "--host", "10.0.0.1")
    assert len(written) == 6
    for name in ("node.key", "etcd.key", "root.token"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert "exists already" in Command().failure("certs", tmp_path)
    for host in ("db:7400", NODE_NAME.upper(), "*.rankband.internal"):
        with pytest.raises(rankband.InvalidArgument, match="a host is"):
            write_trial_files(tmp_path / "more", [host])
