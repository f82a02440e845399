"""Manifests of storage objects, shaped as Kubernetes and Longhorn have them."""

from cachelet.kube.api import path_of

STORK = "stork.libopenstorage.org/"
LONGHORN = "driver.longhorn.io"
PORTWORX = "pxd.portworx.com"
THEN = "2025-01-01T00:00:00Z"


def collection_of(manifest, namespace=""):
    kind = manifest["kind"].lower()
    return path_of(manifest["apiVersion"], f"{kind}es" if kind.endswith("s") else f"{kind}s", namespace=namespace)


def stork(**keys):
    return {STORK + key: value for key, value in keys.items()}


def storage_class(name, mode="Immediate", provisioner="example.com/none", **keys):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": mode,
        "parameters": stork(**keys),
    }


def claim(name, class_name="", bound=True, **keys):
    done = {"pv.kubernetes.io/bind-completed": "yes"} if bound else {}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", "annotations": stork(**keys) | done},
        "spec": {
            "accessModes": ["ReadWriteMany"],
            "resources": {"requests": {"storage": "1Gi"}},
            "storageClassName": class_name,
            **({"volumeName": f"pv-{name}"} if bound else {}),
        },
    }


def volume(name, driver="example.com", class_name="", annotations=None):
    """The PersistentVolume of the claim `name`. Its handle is `vol-NAME`."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"pv-{name}", "annotations": annotations or {}},
        "spec": {
            "accessModes": ["ReadWriteMany"],
            "capacity": {"storage": "1Gi"},
            "storageClassName": class_name,
            "claimRef": {"namespace": "default", "name": name},
            "csi": {"driver": driver, "volumeHandle": f"vol-{name}"},
        },
    }


def annotated(name, nodes, shared="false"):
    return volume(name, annotations={"cachelet.io/replica-nodes": nodes, "cachelet.io/shared-service": shared})


def mounts(*claims):
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(claims)]


def _longhorn(kind, name, spec, status):
    metadata = {"name": name, "namespace": "longhorn-system"}
    return {"apiVersion": "longhorn.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def longhorn_volume(name, mode="rwo", migratable=False, state="attached"):
    return _longhorn("Volume", f"vol-{name}", {"accessMode": mode, "migratable": migratable}, {"state": state})


def replica(name, node, **spec):
    usual = {"volumeName": f"vol-{name}", "nodeID": node, "active": True, "healthyAt": THEN, "failedAt": ""}
    return _longhorn("Replica", f"vol-{name}-r-{node}", usual | spec, {})


def share_manager(name, node, state="running"):
    return _longhorn("ShareManager", f"vol-{name}", {}, {"ownerID": node, "state": state})


def longhorn_node(name, ready=True, disks=(True,)):
    def conditions(is_ready):
        return {"conditions": [{"type": "Schedulable", "status": "True"}, {"type": "Ready", "status": str(is_ready)}]}

    disk_status = {f"disk-{i}": conditions(disk) for i, disk in enumerate(disks)}
    return _longhorn("Node", name, {}, conditions(ready) | {"diskStatus": disk_status})


def longhorn_crds():
    return [_crd(kind) for kind in ("Volume", "Replica", "Node", "ShareManager")]


def _crd(kind):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.longhorn.io"},
        "spec": {
            "group": "longhorn.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1beta2", "served": True, "storage": True, "schema": schema}],
        },
    }
