# Starts containerd and a kubelet. This is a part of inside.sh.

# The kubelet exits unless it finds these values. They are plain files, so the kernel keeps its own.
mkdir wanted
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    path=${setting%=*}
    echo "${setting#*=}" >"wanted/${path##*/}"
    mount --bind -o ro "wanted/${path##*/}" "/proc/sys/$path"
done

# Mounted anew, each hierarchy of cgroups starts at the cluster's own cgroup.
umount --recursive /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for controllers in $(grep -E '[:,](cpu|cpuacct|cpuset|memory|devices|freezer|blkio|pids)[:,]' \
    /proc/self/cgroup | cut -d: -f2); do
    mkdir "/sys/fs/cgroup/$controllers"
    mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers"
done

# Both programs write to fixed paths. The tests still make their images with the host's engine.
touch engine.sock
mount --bind /run/docker.sock engine.sock
export DOCKER_HOST="unix://$PWD/engine.sock"
for fixed in /run /var/log /var/lib; do mount -t tmpfs -o mode=755 tmpfs $fixed; done
hostname node

mkdir -p cni/bin
for plugin in loopback veth; do cp "$here/cni.sh" cni/bin/$plugin; done
chmod +x cni/bin/*
echo '{"cniVersion": "0.3.1", "name": "pods", "type": "veth"}' >cni/pods.conf
cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
disabled_plugins = [
  "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$PWD/cni/bin"
conf_dir = "$PWD/cni"
END
containerd --config containerd.toml >containerd.log 2>&1 &
await containerd.log ctr version

# Each pod's namespaces are held by a container that only sleeps.
mkdir pause
tar -C "$(dirname "$(command -v busybox)")" -chf pause/layer.tar busybox
layer=$(sha256sum pause/layer.tar | cut -d' ' -f1)
cat >pause/config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Entrypoint": ["/busybox", "sleep", "inf"], "User": "65535"},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' \
    >pause/manifest.json
tar -C pause -c layer.tar config.json manifest.json | ctr --namespace k8s.io images import - >/dev/null

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
failCgroupV1: false
failSwapOn: false
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: $PWD/plugins
resolvConf: ""
serializeImagePulls: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$PWD/kubelet" \
    --cert-dir "$PWD/certs" --node-ip 10.244.0.1 >kubelet.log 2>&1 &
echo $! >kubelet.pid
await kubelet.log kubectl wait --for condition=Ready --timeout 0 node/node
# No controller of nodes runs here to take this taint off.
kubectl taint node node node.kubernetes.io/not-ready- >/dev/null
