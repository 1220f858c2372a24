"""Stands in for a kubelet: it runs the API server's pods with bubblewrap, each in a network namespace of its own.

It has volumes, users, read-only roots, probes, restarts and the names of Services. It has no scheduler, limits,
seccomp or lifecycle hooks, and enforces no NetworkPolicy.
"""

import base64
import json
import os
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count
from pathlib import Path

import httpx

from tests.support.servers import program, until

ADDRESS = "10.244.0.1"  # of the test itself, as the pods see it
BACKOFF_S, MOST_RESTARTS = 5, 20


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def matches(selector, item):
    return selector.items() <= item["metadata"].get("labels", {}).items()


class Node(ExitStack):
    def __init__(self, kubeconfig, folder, runs):
        """`runs` tells of a pod whether to start it."""
        super().__init__()
        config = json.loads(kubeconfig.read_text())
        server, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
        trusted = ssl.create_default_context(cafile=server["certificate-authority"])
        login = {"authorization": f"Bearer {token}"}
        self.api = self.enter_context(
            httpx.Client(base_url=server["server"], verify=trusted, headers=login, timeout=60)
        )
        self.folder, self.runs, self.pods, self.numbers = folder, runs, {}, count(2)
        self.image = cache(self._image)
        bridge = f"link add pods type bridge\naddress add {ADDRESS}/24 dev pods\nlink set pods up"
        run("ip", "-batch", "-", input=bridge)

    def __exit__(self, *error):
        for pod in self.pods.values():
            pod.stop()
        return super().__exit__(*error)

    def all(self, kind):
        ours = {"labelSelector": "app.kubernetes.io/part-of=fedtwin"}
        chosen = {"fieldSelector": "type=Opaque"} if kind == "secrets" else ours
        return self.api.get(f"/api/v1/{kind}", params=chosen).raise_for_status().json()["items"]

    def ready(self, name):
        """The pods whose name begins like this."""
        return [pod for pod in list(self.pods.values()) if pod.ready and pod.name.startswith(name)]

    def work(self, stop):
        while not stop.wait(0.5):
            wanted = {it["metadata"]["uid"]: it for it in self.all("pods") if "deletionTimestamp" not in it["metadata"]}
            for uid in self.pods.keys() - wanted.keys():
                self.pods.pop(uid).stop()
            files = {
                (kind, it["metadata"]["namespace"], it["metadata"]["name"]): {
                    key: decode(text) for key, text in it.get("data", {}).items()
                }
                for kind, decode in (("secrets", base64.b64decode), ("configmaps", str.encode))
                for it in self.all(kind)
            }
            for claim in self.all("persistentvolumeclaims"):
                self._provide(claim)
            services = self.all("services")
            for uid, manifest in wanted.items():
                if uid not in self.pods and self.runs(manifest):
                    self.pods[uid] = Pod(self, manifest)
            for pod in self.pods.values():
                pod.resolve(services)
                pod.step(files)

    def _provide(self, claim):
        if claim["status"]["phase"] == "Pending":
            owner = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
            size = claim["spec"]["resources"]["requests"]
            spec = {
                "claimRef": owner,
                "capacity": size,
                "accessModes": ["ReadWriteOnce"],
                "hostPath": {"path": "/none"},
            }
            self.api.post("/api/v1/persistentvolumes", json={"metadata": {"name": owner["uid"]}, "spec": spec})

    def _image(self, name):
        """Root, settings and further mounts. PostgreSQL cannot be pulled, so it gets the programs of this machine."""
        container = run("buildah", "from", "--pull-never", "localhost/fedtwin:test" if "postgres" in name else name)
        self.callback(run, "buildah", "rm", container := container.strip())
        root = Path(run("buildah", "mount", container).strip())
        if "postgres" not in name:
            return root, json.loads(run("buildah", "inspect", container))["OCIv1"]["config"], {}
        with (root / "etc/passwd").open("a") as users:
            users.write("postgres:x:999:999::/var/lib/postgresql:/bin/sh\n")
        path = f"PATH={Path(program('initdb')).resolve().parent}:/usr/bin"
        return root, {"Env": [path], "WorkingDir": "/", "StopSignal": "SIGINT"}, {"/usr": Path("/usr")}


class Pod:
    def __init__(self, node, manifest):
        self.node, self.manifest, self.spec = node, manifest, manifest["spec"]
        self.name, self.namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
        (self.container,) = self.spec["containers"]
        self.root, self.image, self.borrowed = node.image(self.container["image"])
        self.process, self.ready, self.restarts, self.due_s, self.told, self.contents = None, False, 0, 0, None, {}
        number = next(node.numbers)
        self.address, self.folder = f"10.244.0.{number}", node.folder / f"{number}-{self.name}"
        self.folder.mkdir()
        self.sandbox = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        self.network = Path(f"/proc/{self.sandbox.pid}/ns/net")
        until(lambda: self.network.readlink() != Path("/proc/self/ns/net").readlink())
        cable = f"link add pod{number} up master pods type veth peer name eth0 netns {self.sandbox.pid}"
        run("ip", "-batch", "-", input=cable)
        inside = f"link set lo up\naddress add {self.address}/24 dev eth0\nlink set eth0 up"
        run("nsenter", f"--net={self.network}", "ip", "-batch", "-", input=inside)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def exec(self, *command, **options):
        return run(*self._inside(*command), **options)

    def sockets(self, state):
        """Pairs of this end and the other."""
        lines = run("nsenter", f"--net={self.network}", "ss", "-Htn", "state", state).splitlines()
        return [tuple(line.split()[2:4]) for line in lines]

    def resolve(self, services):
        lines = ["127.0.0.1 localhost\n"]
        for service in services:
            name, namespace = service["metadata"]["name"], service["metadata"]["namespace"]
            lines += [
                f"{pod.address} {name}.{namespace}.svc {name * (namespace == self.namespace)}\n"
                for pod in self.node.ready("")
                if pod.namespace == namespace and matches(service["spec"]["selector"], pod.manifest)
            ]
        if self.contents.get("hosts") != lines:
            self.contents["hosts"] = lines
            (self.folder / "hosts").write_text("".join(lines))

    def step(self, files):
        try:
            self.volumes = {volume["name"]: self._volume(volume, files) for volume in self.spec["volumes"]}
        except KeyError:  # A Secret is not there yet.
            return
        if self.process is None and time.monotonic() > self.due_s:
            self._start()
        phase = "Running"
        if self.process and (code := self.process.poll()) is not None:
            self.ready = False
            if self.spec["restartPolicy"] == "Never":
                phase = "Failed" if code else "Succeeded"
            else:
                self.process, self.restarts, self.due_s = None, self.restarts + 1, time.monotonic() + BACKOFF_S
                assert self.restarts < MOST_RESTARTS, self.log
        elif self.process and not self.ready:
            self.ready = all(self._passes(probe) for key, probe in self.container.items() if key.endswith("Probe"))
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(self.ready)}]}
        if status != self.told:
            path, self.told = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}/status", status
            self.node.api.patch(path, json={"status": status}, headers={"content-type": "application/merge-patch+json"})

    def stop(self):
        """It fails if the container does not heed its signal."""
        try:
            if self.process and self.process.poll() is None:
                for first in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split():
                    os.kill(int(first), signal.Signals[self.image.get("StopSignal", "SIGTERM")])
                self.process.wait(3 * self.spec["terminationGracePeriodSeconds"])
        finally:
            self.sandbox.kill()
            self.sandbox.wait()

    def _volume(self, volume, files):
        claim = volume.get("persistentVolumeClaim")
        folder = self.node.folder / claim["claimName"] if claim else self.folder / volume["name"]
        if not folder.exists():
            folder.mkdir()
            os.chown(folder, 0, self.spec["securityContext"]["fsGroup"])
            folder.chmod(0o2775)
        if not (given := volume.get("projected") or volume.get("secret") or volume.get("configMap")):
            return folder
        content = {}
        for source in given.get("sources", [volume]):
            kind, named = ("secrets", source["secret"]) if "secret" in source else ("configmaps", source["configMap"])
            key = kind, self.namespace, named.get("name") or named["secretName"]
            found = files.get(key, {}) if named.get("optional") else files[key]
            content |= {it["path"]: found[it["key"]] for it in named["items"]} if "items" in named else found
        if content != self.contents.get(folder):  # laid out and swapped as a kubelet does it
            self.contents[folder] = content
            (version := folder / f"..{time.time_ns()}").mkdir()
            for name, data in content.items():
                (version / name).parent.mkdir(exist_ok=True)
                (version / name).write_bytes(data)
                (version / name).chmod(given["defaultMode"] | 0o440)
            (folder / "..new").symlink_to(version.name)
            (folder / "..new").replace(folder / "..data")
            for name in {Path(name).parts[0] for name in content} - {path.name for path in folder.iterdir()}:
                (folder / name).symlink_to(f"..data/{name}")
        return folder

    def _start(self):
        command = (self.container.get("command") or self.image["Entrypoint"]) + self.container.get("args", [])
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self._inside(*command), stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _inside(self, *command):
        container, user, rights = self.container, self.spec["securityContext"], self.container["securityContext"]
        box = ["--bind", self.root, "/", "--proc", "/proc", "--dev", "/dev", "--unshare-ipc", "--unshare-pid"]
        box += ["--as-pid-1", "--chdir", container.get("workingDir", self.image["WorkingDir"]), "--clearenv"]
        box += ["--perms", "1777", "--tmpfs", "/dev/shm"]
        for target, source in (self.borrowed | {"/etc/hosts": self.folder / "hosts"}).items():
            box += ["--ro-bind", source, target]
        for it in container["volumeMounts"]:
            source = (self.volumes[it["name"]] / it.get("subPath", "")).resolve()
            box += ["--dir", Path(it["mountPath"]).parent]
            box += ["--ro-bind" if it.get("readOnly") else "--bind", source, it["mountPath"]]
        for it in self.image["Env"] + [f"{it['name']}={it['value']}" for it in container.get("env", [])]:
            box += ["--setenv", *it.split("=", 1)]
        box += ["--remount-ro", "/"] * rights["readOnlyRootFilesystem"]
        who = [f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}", f"--groups={user['fsGroup']}"]
        confined = ["setpriv", *who, "--no-new-privs", "--inh-caps=-all", "--bounding-set=-all"]
        return ["nsenter", f"--net={self.network}", "bwrap", *box, *confined, *command]

    def _passes(self, probe):
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        with suppress(OSError, httpx.HTTPError, AssertionError):
            if "exec" in probe:
                self.exec(*probe["exec"]["command"])
            elif asked := probe.get("httpGet"):
                url = f"http://{self.address}:{ports[asked['port']]}{asked['path']}"
                self.node.api.send(httpx.Request("GET", url)).raise_for_status()
            else:
                socket.create_connection((self.address, ports[probe["tcpSocket"]["port"]]), 1).close()
            return True
        return False
