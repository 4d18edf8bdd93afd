"""Makes a machine a Kubernetes node: containerd, kubelet and kube-proxy."""

import json
import resource

from tests.cluster.lab import control_plane, tools
from tests.cluster.lab.machine import cgroup_hierarchies
from tests.support.processes import wait_for

SANDBOX_IMAGE = "localhost/pause:lab"

# kubelet insists on these, which belong to the whole kernel. It is shown files in their place.
_KERNEL_SETTINGS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}


def start(machine, number, router, images, nvidia_mounts=None):
    """With `nvidia_mounts`, the node has an `nvidia` runtime that adds them to a container."""
    address, pod_network = f"10.200.0.{10 + number}", f"10.244.{number}.0/24"
    _connect(machine, router, address, pod_network)
    _mount_file_systems(machine)
    _start_containerd(machine, pod_network, nvidia_mounts)
    for archive in images:
        machine.run("ctr", "--namespace=k8s.io", "images", "import", archive)

    kubeconfig = f"--kubeconfig={machine.folder.parent}/kubeconfig"
    (machine.folder / "kubelet.json").write_text(json.dumps(_kubelet_config()))
    machine.start("kubelet", "kubelet", kubeconfig, "--config=kubelet.json", f"--node-ip={address}")
    machine.start(
        "proxy",
        "kube-proxy",
        kubeconfig,
        "--proxy-mode=iptables",
        f"--cluster-cidr={control_plane.POD_NETWORK}",
        "--oom-score-adj=0",
        # Zero leaves the kernel's connection tracking as it is.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    )


def _connect(machine, router, address, pod_network):
    cable = f"to-{machine.name}"
    add_cable = ("ip", "link", "add", cable, "type", "veth", "peer", "name", "eth0")
    # Entering only the network keeps the peer's process id meaningful.
    tools.run("nsenter", f"--target={router.pid}", "--net", *add_cable, "netns", machine.pid)
    router.shell(f"""
        ip link set {cable} master {control_plane.BRIDGE} up
        ip route add {pod_network} via {address}
    """)
    machine.shell(f"""
        ip address add {address}/24 dev eth0
        ip link set eth0 up
        ip route add default via {control_plane.ADDRESS}
    """)


def _mount_file_systems(machine):
    script = ["mount -t sysfs sysfs /sys", "mount -t tmpfs cgroups /sys/fs/cgroup"]
    for hierarchy, controllers, _ in cgroup_hierarchies():
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        kind = f"cgroup -o {options}" if controllers else "cgroup2"
        script.append(f"mount --mkdir -t {kind} cgroup /sys/fs/cgroup/{hierarchy}")
    for folder in ("lib", "log"):
        script.append(f"mkdir {folder}; mount --bind {folder} /var/{folder}")
    for number, (setting, value) in enumerate(_KERNEL_SETTINGS.items()):
        shown = f"/run/kernel-setting-{number}"
        script.append(f"echo {value} > {shown}; mount --bind {shown} /proc/sys/{setting}")
    machine.shell("\n".join([*script, "mount --make-rshared /"]))


def _start_containerd(machine, pod_network, nvidia_mounts):
    addresses = {"type": "host-local", "subnet": pod_network, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "isGateway": True, "hairpinMode": True, "ipam": addresses}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    (machine.folder / "cni").mkdir()
    (machine.folder / "cni/pods.conflist").write_text(json.dumps(network))

    config = f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{SANDBOX_IMAGE}"
        restrict_oom_score_adj = true
        cni.bin_dir = "{tools.DEBIAN}/usr/lib/cni"
        cni.conf_dir = "{machine.folder}/cni"
        containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
    """
    if nvidia_mounts:
        config += f"""
            containerd.runtimes.nvidia.runtime_type = "io.containerd.runc.v2"
            containerd.runtimes.nvidia.base_runtime_spec = "{_spec_with(machine, nvidia_mounts)}"
        """
    (machine.folder / "containerd.toml").write_text(config)
    machine.start("containerd", "containerd", "--config=containerd.toml")

    def ready():
        machine.check_daemons()
        return "Server" in machine.run("ctr", "version", check=False)

    wait_for(ready, f"containerd on {machine.name}")


def _spec_with(machine, mounts):
    # `ctr oci spec` would print the defaults, but containerd 1.6 wants a daemon for it.
    machine.run("runc", "spec")
    path = machine.folder / "config.json"
    spec = json.loads(path.read_text())
    spec["process"] = {"cwd": "/"}
    spec["root"] = {"path": "rootfs"}
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["type"] != "cgroup"] + [
        {"type": "bind", "source": str(source), "destination": target, "options": ["rbind", "ro"]}
        for source, target in mounts.items()
    ]
    path.write_text(json.dumps(spec))
    return path


def _kubelet_config():
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [control_plane.ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "volumePluginDir": "/run/flex",
        # Asks nothing of the machine that root in a sandbox cannot have.
        "protectKernelDefaults": True,
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "enforceNodeAllocatable": [],
        # The disk is shared with whatever else runs here, and an image cannot be pulled again.
        "evictionHard": {"memory.available": "0%", "nodefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
    }
