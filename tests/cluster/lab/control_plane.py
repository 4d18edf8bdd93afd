"""The API server, its controllers and DNS, on the machine that is also the nodes' router."""

import json
import secrets

import trustme

from tests.support.processes import wait_for

ADDRESS = "10.200.0.1"
BRIDGE = "switch"
POD_NETWORK = "10.244.0.0/16"
_SERVICE_NETWORK = "10.96.0.0/16"
_API_SERVICE_ADDRESS = "10.96.0.1"


def start(machine):
    machine.shell(f"""
        ip link add {BRIDGE} type bridge
        ip address add {ADDRESS}/24 dev {BRIDGE}
        ip link set {BRIDGE} up
        echo 1 > /proc/sys/net/ipv4/ip_forward
    """)
    kubeconfig = _write_credentials(machine.folder)

    machine.start("etcd", "etcd", "--data-dir=/run/etcd")
    machine.start(
        "apiserver",
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={ADDRESS}",
        f"--service-cluster-ip-range={_SERVICE_NETWORK}",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=server.key",
        "--service-account-signing-key-file=server.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--allow-privileged",
    )

    def ready():
        machine.check_daemons()
        return machine.run("kubectl", "get", "--raw=/readyz", check=False) == "ok"

    wait_for(ready, "the API server", seconds=120)

    alone = (f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--secure-port=0")
    machine.start("scheduler", "kube-scheduler", *alone)
    machine.start(
        "controllers",
        "kube-controller-manager",
        *alone,
        "--root-ca-file=ca.crt",
        "--service-account-private-key-file=server.key",
        "--flex-volume-plugin-dir=/run/flex",
        "--pvclaimbinder-sync-period=1s",
    )
    (machine.folder / "Corefile").write_text(
        f".:53 {{\n bind {ADDRESS}\n kubernetes cluster.local {{\n"
        f"  kubeconfig {kubeconfig} lab\n }}\n}}\n"
    )
    machine.start("dns", "coredns")


def _write_credentials(folder):
    authority = trustme.CA()
    server = authority.issue_cert(ADDRESS, _API_SERVICE_ADDRESS, "kubernetes.default.svc")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    server.cert_chain_pems[0].write_to_path(folder / "server.crt")
    server.private_key_pem.write_to_path(folder / "server.key")

    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": f"{folder}/ca.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": "lab",
    }
    path = folder.parent / "kubeconfig"
    path.write_text(json.dumps(config))
    path.chmod(0o600)
    return path
