#!/usr/bin/env bash
# A one-node Kubernetes cluster with real pods and a Prometheus, without Docker
# or an image registry. Needs root, Debian 12 and cgroup v1.
#
# The cluster lives in network, mount, PID, UTS, IPC and cgroup namespaces of
# its own, held by one init process. When that process ends, the kernel ends
# every daemon and pod and drops every mount, link and netfilter rule with it.
set -euo pipefail

SELF=$(realpath "${BASH_SOURCE[0]}")
DIR=$(realpath -m "${TESTBED_DIR:-${TMPDIR:-/tmp}/vmforecast-testbed}")
TOOLS=$(realpath -m "${TESTBED_TOOLS:-$DIR/tools}")
STATE=$DIR/cluster # made anew by every `up`
PKI=$STATE/pki
CONF=$STATE/conf
LOGS=$STATE/logs
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin

# These addresses exist only inside the cluster's network namespace.
NODE=testbed
NODE_IP=10.244.0.1
POD_CIDR=10.244.0.0/24
SERVICE_CIDR=10.96.0.0/24
API_SERVICE_IP=10.96.0.1
PAUSE_IMAGE=localhost/pause:testbed
BUSYBOX_IMAGE=localhost/busybox:testbed
CONTROLLERS=(cpu cpuacct cpuset memory devices freezer blkio pids)

APT_PACKAGES=(buildah busybox-static conntrack containerd containernetworking-plugins
  curl iproute2 iptables jq nginx-light openssl prometheus prometheus-node-exporter runc
  victoria-metrics wrk)
CONDA_PACKAGES=(kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3
  kubernetes-helm=4.2.0 etcd=3.4.16 coredns=1.8.4)

say() { printf 'testbed: %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }

usage() {
  cat >&2 <<END
usage: ${0##*/} COMMAND
  check            fail, with the reason, unless this machine can host the cluster
  install          install the Debian and conda-forge packages
  hold             start an empty cluster, and stop it when standard input ends
  up               start an empty cluster; does nothing if one is running
  env              print shell exports (PATH, KUBECONFIG, addresses)
  exec CMD...      run CMD in the cluster's network, with those exports
  build-image NAME build the project's Dockerfile, and import it into the node
  kill DAEMON      end a daemon, such as prometheus or kube-apiserver, until
  revive DAEMON    starts it again
  down             stop the cluster; its logs stay until the next up
TESTBED_DIR holds all state (now $DIR).
TESTBED_TOOLS holds the conda-forge programs (now $TOOLS).
END
  exit 2
}

# ---------------------------------------------------------------- processes

# Field 22 of /proc/PID/stat tells a process from a later one with the same id.
start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }

# Prints the id of the cluster's init process; fails if it isn't running.
init_pid() {
  local pid started
  [[ -f $STATE/init.pid ]] && read -r pid started <"$STATE/init.pid" || return 1
  [[ -n $started && $(start_time "$pid") == "$started" ]] && echo "$pid"
}

is_up() { init_pid >/dev/null && [[ -e $STATE/ready ]]; }
require_up() { is_up || die "the cluster is not running; run '${0##*/} up'"; }

# wait_for WHAT CMD...: polls CMD for at most 120 seconds.
wait_for() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what"
    sleep 0.3
  done
}

# ------------------------------------------------------- files made by `up`

new_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$PKI/$1.key"; }

new_ca() {
  new_key "$1"
  openssl req -x509 -new -key "$PKI/$1.key" -subj "/CN=testbed-$1" -days 365 -out "$PKI/$1.crt"
}

# new_cert NAME CA SUBJECT [SUBJECT_ALT_NAMES]
new_cert() {
  new_key "$1"
  openssl req -x509 -new -key "$PKI/$1.key" -subj "$3" -days 365 -out "$PKI/$1.crt" \
    -CA "$PKI/$2.crt" -CAkey "$PKI/$2.key" \
    -addext basicConstraints=critical,CA:FALSE \
    -addext extendedKeyUsage=serverAuth,clientAuth \
    ${4:+-addext "subjectAltName=$4"}
}

# new_kubeconfig NAME SUBJECT
new_kubeconfig() {
  new_cert "$1" ca "$2"
  cat >"$CONF/$1.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: testbed
contexts: [{name: testbed, context: {cluster: testbed, user: $1}}]
clusters:
- name: testbed
  cluster: {server: "https://$NODE_IP:6443", certificate-authority: "$PKI/ca.crt"}
users:
- name: $1
  user: {client-certificate: "$PKI/$1.crt", client-key: "$PKI/$1.key"}
END
  chmod 600 "$CONF/$1.kubeconfig"
}

write_credentials() {
  new_ca ca
  new_ca front-proxy-ca
  new_key service-account
  new_cert apiserver ca /CN=kube-apiserver \
    "IP:$NODE_IP,IP:$API_SERVICE_IP,DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
  new_cert kubelet-server ca "/CN=$NODE" "IP:$NODE_IP,DNS:$NODE"
  new_cert front-proxy-client front-proxy-ca /CN=front-proxy-client
  new_kubeconfig admin /O=system:masters/CN=admin
  new_kubeconfig controller-manager /CN=system:kube-controller-manager
  new_kubeconfig scheduler /CN=system:kube-scheduler
  new_kubeconfig proxy /CN=system:kube-proxy
  new_kubeconfig kubelet "/O=system:nodes/CN=system:node:$NODE"
}

write_configs() {
  # restrict_oom_score_adj: without CAP_SYS_RESOURCE no score can be lowered.
  cat >"$CONF/containerd.toml" <<END
version = 2
root = "$STATE/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$PAUSE_IMAGE"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd]
  snapshotter = "overlayfs"
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$CONF/cni"
END

  mkdir "$CONF/cni"
  cat >"$CONF/cni/10-testbed.conflist" <<END
{"cniVersion": "1.0.0", "name": "testbed", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR", "gateway": "$NODE_IP"}]]}
}]}
END

  # Image collection is off: a collected image cannot be pulled again.
  cat >"$CONF/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $NODE_IP
authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
tlsCertFile: "$PKI/kubelet-server.crt"
tlsPrivateKeyFile: "$PKI/kubelet-server.key"
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 100Mi, imagefs.available: 100Mi}
clusterDomain: cluster.local
clusterDNS: [$NODE_IP]
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
END

  # maxPerCore 0 leaves the machine-wide conntrack limits as they are.
  cat >"$CONF/kube-proxy.yaml" <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "$CONF/proxy.kubeconfig"}
mode: iptables
clusterCIDR: $POD_CIDR
conntrack: {maxPerCore: 0}
oomScoreAdj: 0
END

  # No forwarder: only cluster names resolve.
  cat >"$CONF/Corefile" <<END
.:53 {
  bind $NODE_IP
  errors
  ready 127.0.0.1:8181
  kubernetes cluster.local {
    kubeconfig "$CONF/admin.kubeconfig" testbed
  }
}
END

  cat >"$CONF/prometheus.yml" <<END
storage: {tsdb: {out_of_order_time_window: 90d}}
scrape_configs:
- {job_name: web, scrape_interval: 5s, static_configs: [{targets: ["127.0.0.1:9100"]}]}
- job_name: vmforecast
  scrape_interval: 5s
  honor_labels: true
  file_sd_configs: [{files: ["$STATE/targets.json"], refresh_interval: 2s}]
END

  cat >"$CONF/prometheus-service.yaml" <<END
{apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}
---
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: monitoring}
spec: {ports: [{name: http, port: 9090}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: prometheus, namespace: monitoring, labels: {kubernetes.io/service-name: prometheus}}
addressType: IPv4
ports: [{name: http, port: 9090}]
endpoints: [{addresses: [$NODE_IP], conditions: {ready: true}}]
END
}

# One docker-archive with two images that share a busybox layer.
write_images() {
  local work=$STATE/images applet layer
  mkdir -p "$work"/root/{bin,etc,tmp}
  chmod 1777 "$work/root/tmp"
  cp /bin/busybox "$work/root/bin/busybox"
  for applet in $(/bin/busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "$work/root/bin/$applet"
  done
  tar -C "$work/root" -cf "$work/layer.tar" .
  layer=$(sha256sum "$work/layer.tar" | cut -d' ' -f1)
  local format='{"architecture":"%s","os":"linux","config":{"Env":["PATH=/bin"],%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}'
  # shellcheck disable=SC2059 # the format is the constant above
  {
    printf "$format" "$(dpkg --print-architecture)" '"User":"65535:65535","Cmd":["sleep","2147483647"]' "$layer" >"$work/pause.json"
    printf "$format" "$(dpkg --print-architecture)" '"Cmd":["sh"]' "$layer" >"$work/busybox.json"
  }
  cat >"$work/manifest.json" <<END
[{"Config": "pause.json", "RepoTags": ["$PAUSE_IMAGE"], "Layers": ["layer.tar"]},
 {"Config": "busybox.json", "RepoTags": ["$BUSYBOX_IMAGE"], "Layers": ["layer.tar"]}]
END
  tar -C "$work" -cf "$STATE/images.tar" manifest.json pause.json busybox.json layer.tar
  rm -rf "$work"
}

# ------------------------------------------------------------------ cgroups

# The cluster's cgroups sit below the caller's, so the caller's limits hold.
make_cgroups() {
  local name controller parent
  name=testbed-$(sha256sum <<<"$DIR" | cut -c1-8)
  for controller in "${CONTROLLERS[@]}" systemd unified; do
    parent=$(awk -F: -v c="$controller" \
      '$2 == c || $2 == "name=" c || ($2 == "" && c == "unified") { print $3 }' /proc/self/cgroup)
    [[ -n $parent && -d /sys/fs/cgroup/$controller ]] ||
      die "no cgroup v1 hierarchy of its own for '$controller' under /sys/fs/cgroup"
    parent=/sys/fs/cgroup/$controller${parent%/}
    echo "$parent/$name" >>"$STATE/cgroups"
    mkdir -p "$parent/$name"
    if [[ $controller == cpuset ]]; then
      cat "$parent/cpuset.cpus" >"$parent/$name/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$parent/$name/cpuset.mems"
    fi
  done
}

remove_cgroups() {
  local cgroup
  [[ -f $STATE/cgroups ]] || return 0
  while read -r cgroup; do
    [[ ! -d $cgroup ]] || wait_for "$cgroup to empty" find "$cgroup" -depth -type d -delete
  done <"$STATE/cgroups"
  rm "$STATE/cgroups"
}

# ---------------------------------------------------- inside the namespaces

# Joins the new cgroups, then becomes the parent of the init process.
cmd_launch() {
  local cgroup
  while read -r cgroup; do echo $$ >"$cgroup/cgroup.procs"; done <"$STATE/cgroups"
  exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child "$SELF" _init
}

prepare_mounts() {
  local controller setting
  mount -t proc proc /proc
  mount -t sysfs sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  for controller in "${CONTROLLERS[@]}"; do
    mount --mkdir -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
  done
  mount --mkdir -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
  mount --mkdir -t cgroup2 cgroup2 /sys/fs/cgroup/unified

  # The kubelet, containerd and the CNI plugins have fixed paths under these.
  mkdir "$STATE/var-lib" "$STATE/var-log"
  mount -t tmpfs -o mode=755 tmpfs /run
  mount --bind "$STATE/var-lib" /var/lib
  mount --bind "$STATE/var-log" /var/log

  # The kubelet writes these machine-wide settings when it starts. It gets
  # private files instead, so that the machine keeps its own values.
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$setting" >"/run/${setting//\//.}"
    mount --bind "/run/${setting//\//.}" "/proc/sys/$setting"
  done

  # unshare has made every mount private, so this shares nothing with the machine.
  mount --make-rshared /
}

prepare_network() {
  hostname "$NODE"
  ip link set lo up
  # A fixed address keeps the bridge's from changing as pods come and go.
  ip link add cni0 address 02:00:0a:f4:00:01 type bridge
  ip address add "$NODE_IP/${POD_CIDR#*/}" dev cni0
  ip link set cni0 up
  ip route add "$SERVICE_CIDR" dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

# Starts a daemon. If it exits for any reason but `kill`, the whole cluster stops.
daemon() {
  {
    while true; do
      "$@" >>"$LOGS/$1.log" 2>&1 &
      echo $! >"$STATE/$1.pid"
      wait $! || true
      [[ -e $STATE/$1.killed ]] || break
      rm "$STATE/$1.pid"
      while [[ -e $STATE/$1.killed ]]; do sleep 0.2; done
    done
    say "$1 exited; its log ends:"
    tail -n 5 "$LOGS/$1.log" >&2
    kill -TERM 1 # this PID namespace's init, that is, cmd_init
  } &
}

start_control_plane() {
  daemon etcd --data-dir "$STATE/etcd" --logger zap \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380 --initial-advertise-peer-urls http://127.0.0.1:2380 \
    --initial-cluster default=http://127.0.0.1:2380
  wait_for etcd curl -fsS http://127.0.0.1:2379/health

  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --bind-address "$NODE_IP" --advertise-address "$NODE_IP" \
    --service-cluster-ip-range "$SERVICE_CIDR" \
    --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
    --client-ca-file "$PKI/ca.crt" --authorization-mode Node,RBAC \
    --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file "$PKI/service-account.key" \
    --service-account-signing-key-file "$PKI/service-account.key" \
    --kubelet-certificate-authority "$PKI/ca.crt" --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
    --requestheader-client-ca-file "$PKI/front-proxy-ca.crt" \
    --requestheader-allowed-names front-proxy-client \
    --requestheader-username-headers X-Remote-User \
    --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra- \
    --proxy-client-cert-file "$PKI/front-proxy-client.crt" \
    --proxy-client-key-file "$PKI/front-proxy-client.key"
  wait_for kube-apiserver kubectl get --raw /readyz

  # WatchListClient is off because etcd 3.4.16 cannot serve streaming lists.
  daemon kube-controller-manager --kubeconfig "$CONF/controller-manager.kubeconfig" \
    --secure-port 0 --leader-elect=false --use-service-account-credentials \
    --service-account-private-key-file "$PKI/service-account.key" --root-ca-file "$PKI/ca.crt" \
    --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins --feature-gates WatchListClient=false \
    --kube-api-qps 100 --kube-api-burst 200 --horizontal-pod-autoscaler-sync-period 5s
  daemon kube-scheduler --kubeconfig "$CONF/scheduler.kubeconfig" \
    --secure-port 0 --leader-elect=false
}

node_is_schedulable() {
  [[ $(kubectl get node "$NODE" \
    -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]]
}

cmd_init() {
  local pid
  (($$ == 1)) || die "_init is internal"
  trap 'exit 1' TERM
  # /proc is still the machine's here, so this is the id as seen from outside.
  read -r pid _ </proc/self/stat
  echo "$pid $(start_time "$pid")" >"$STATE/init.pid"
  export KUBECONFIG=$CONF/admin.kubeconfig

  prepare_mounts
  prepare_network
  daemon containerd --config "$CONF/containerd.toml"
  # The 90-day head block keeps history sent by remote write from being cut
  # into hundreds of 2-hour blocks while a test queries it.
  daemon prometheus --config.file "$CONF/prometheus.yml" --web.listen-address "$NODE_IP:9090" \
    --storage.tsdb.path "$STATE/prometheus" --storage.tsdb.retention.time 400d \
    --storage.tsdb.min-block-duration 90d --storage.tsdb.max-block-duration 90d \
    --web.enable-remote-write-receiver --web.enable-admin-api --web.enable-lifecycle
  daemon prometheus-node-exporter --web.listen-address 127.0.0.1:9100 \
    --collector.disable-defaults --collector.cpu --collector.meminfo --collector.diskstats
  start_control_plane
  say "API server ready after $SECONDS s"

  wait_for containerd ctr version
  ctr -n k8s.io images import "$STATE/images.tar" >/dev/null
  daemon kubelet --config "$CONF/kubelet.yaml" --kubeconfig "$CONF/kubelet.kubeconfig" \
    --node-ip "$NODE_IP"
  daemon coredns -conf "$CONF/Corefile"
  kubectl apply -f "$CONF/prometheus-service.yaml" >/dev/null
  wait_for "the node to register" kubectl get node "$NODE"
  daemon kube-proxy --config "$CONF/kube-proxy.yaml"

  wait_for "the node" node_is_schedulable
  wait_for "the default service account" kubectl get serviceaccount default
  wait_for kube-proxy curl -fsS -m 1 --cacert "$PKI/ca.crt" "https://$API_SERVICE_IP/readyz"
  wait_for coredns curl -fsS http://127.0.0.1:8181/ready
  wait_for prometheus curl -fsS "http://$NODE_IP:9090/-/ready"
  touch "$STATE/ready"
  wait
}

# -------------------------------------------------------------- subcommands

cmd_check() {
  local controller
  ((EUID == 0)) || die "the cluster needs root"
  [[ $(cat /etc/debian_version 2>/dev/null) == 12* ]] || die "the cluster needs Debian 12"
  for controller in "${CONTROLLERS[@]}"; do
    [[ -w /sys/fs/cgroup/$controller/cgroup.procs ]] || die "the cluster needs writable cgroup v1 hierarchies"
  done
  unshare --net --mount --pid --fork true 2>/dev/null || die "the cluster needs the right to make namespaces"
  [[ -x $TOOLS/bin/kubelet ]] || command -v micromamba >/dev/null || die "the cluster needs micromamba on PATH"
}

cmd_install() {
  local package missing=()
  for package in "${APT_PACKAGES[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  fi
  if [[ $(cat "$TOOLS/.testbed-packages" 2>/dev/null) != "${CONDA_PACKAGES[*]}" ]]; then
    command -v micromamba >/dev/null || die "micromamba is not on PATH"
    micromamba create -q -y -p "$TOOLS" -c conda-forge "${CONDA_PACKAGES[@]}"
    echo "${CONDA_PACKAGES[*]}" >"$TOOLS/.testbed-packages"
  fi
}

# Lets one `up` or `down` run at a time.
lock() {
  ((EUID == 0)) || die "must run as root"
  mkdir -p "$DIR"
  exec 9>"$DIR/lock"
  flock 9
}

stop_cluster() {
  local pid
  if pid=$(init_pid); then kill -KILL "$pid"; fi
  remove_cgroups
  rm -f "$STATE/init.pid" "$STATE/ready"
}

cmd_up() {
  case $DIR/:$TOOLS/ in
    /run/* | /var/lib/* | /var/log/* | *:/run/* | *:/var/lib/* | *:/var/log/*)
      die "TESTBED_DIR and TESTBED_TOOLS must be outside /run, /var/lib and /var/log" ;;
  esac
  lock
  if is_up; then
    say "already up"
    return
  fi
  [[ ! -e $STATE || -e $STATE/.testbed ]] || die "$STATE exists and is not a testbed's"
  cmd_install
  stop_cluster
  rm -rf --one-file-system "$STATE"
  SECONDS=0
  umask 022
  mkdir -m 700 "$STATE"
  touch "$STATE/.testbed"
  mkdir "$PKI" "$CONF" "$LOGS" "$STATE/prometheus"
  write_credentials
  write_configs
  write_images

  trap stop_cluster EXIT
  make_cgroups
  env -i PATH="$TOOLS/bin:/usr/sbin:/usr/bin:/sbin:/bin" HOME="$STATE" \
    TESTBED_DIR="$DIR" TESTBED_TOOLS="$TOOLS" \
    setsid "$SELF" _launch </dev/null >"$LOGS/init.log" 2>&1 9>&- &
  launcher=$!
  trap 'kill -KILL "$launcher" 2>/dev/null || true; stop_cluster' EXIT
  until [[ -e $STATE/ready ]]; do
    if ! kill -0 "$launcher" 2>/dev/null; then
      cat "$LOGS/init.log" >&2
      die "the cluster did not start; the logs are in $LOGS"
    fi
    sleep 0.2
  done
  trap - EXIT
  cat "$LOGS/init.log" >&2
  say "up after $SECONDS s"
}

cmd_down() {
  [[ -e $STATE/.testbed ]] || return 0
  lock
  stop_cluster
}

# The cluster ends with the program that holds the pipe, however that program ends.
cmd_hold() {
  "$SELF" down
  "$SELF" up
  trap '"$SELF" down' EXIT
  echo ready
  cat >/dev/null
}

settings() {
  printf '%s\n' "TESTBED_DIR=$DIR" "TESTBED_TOOLS=$TOOLS" "KUBECONFIG=$CONF/admin.kubeconfig" \
    "KUBECACHEDIR=$STATE/kube-cache" "TESTBED_NODE=$NODE" "TESTBED_NODE_IP=$NODE_IP" \
    "TESTBED_PROMETHEUS_URL=http://$NODE_IP:9090" "TESTBED_PROMETHEUS_TARGETS=$STATE/targets.json"
}

cmd_env() {
  local setting
  # shellcheck disable=SC2016 # the caller's shell expands $PATH
  printf 'export PATH=%q:"$PATH"\n' "$TOOLS/bin"
  while read -r setting; do
    printf 'export %s=%q\n' "${setting%%=*}" "${setting#*=}"
  done < <(settings)
}

cmd_exec() {
  local variables
  (($#)) || usage
  require_up
  mapfile -t variables < <(settings)
  exec nsenter --target "$(init_pid)" --net \
    env -u http_proxy -u https_proxy -u all_proxy -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY \
    "${variables[@]}" "$@"
}

cmd_kill() {
  (($# == 1)) || usage
  require_up
  touch "$STATE/$1.killed"
  nsenter --target "$(init_pid)" --pid bash -c "kill -KILL $(<"$STATE/$1.pid")"
  wait_for "$1 to end" test ! -e "$STATE/$1.pid"
}

cmd_revive() {
  (($# == 1)) || usage
  rm -f "$STATE/$1.killed"
  wait_for "$1 to start" test -s "$STATE/$1.pid"
}

builder() { buildah --root "$DIR/buildah" --runroot "$DIR/buildah-run" "$@"; }

# No registry is needed. The run base is this machine's C library, and the build base is empty
# but for this machine's tools, crates and build folder, which are mounted into it.
cmd_build_image() {
  (($# == 1)) || usage
  require_up
  local project work=$STATE/image base container crates=${CARGO_HOME:-$HOME/.cargo}
  project=$(realpath "${SELF%/*}/../..")
  rm -rf "$work"
  mkdir -p "$work/run" "$work/build/tmp"
  ln -s usr/bin usr/lib usr/lib64 "$work/build/"
  ldd "$(rustc --print sysroot)/bin/cargo" | grep -oE '/\S*/(ld-linux\S*|lib(c|m|gcc_s)\.so\S*)' |
    xargs cp -L --parents -t "$work/run"
  for base in run build; do
    container=$(builder from scratch)
    builder add -q "$container" "$work/$base" / >/dev/null
    builder config --env CARGO_HOME="$crates" --env CARGO_NET_OFFLINE=true "$container"
    builder commit -q --rm "$container" "localhost/$base-base" >/dev/null
  done
  builder bud -q --pull-never --isolation chroot -v /usr:/usr:ro -v /etc/alternatives:/etc/alternatives:ro \
    -v "$(rustc --print sysroot):/usr/local:ro" -v "$crates:$crates" \
    -v "$(realpath -m "${CARGO_TARGET_DIR:-$project/target}"):/src/target" \
    --build-arg BUILD_BASE=localhost/build-base --build-arg RUN_BASE=localhost/run-base -t "$1" "$project"
  builder push -q "$1" "docker-archive:$work/image.tar:$1"
  builder rmi --all --force >/dev/null
  nsenter --target "$(init_pid)" --net --mount --pid ctr -n k8s.io images import - <"$work/image.tar"
}

subcommand=${1:-}
shift || true
case $subcommand in
  check) cmd_check ;;
  install) cmd_install ;;
  hold) cmd_hold ;;
  up) cmd_up ;;
  env) cmd_env ;;
  exec) cmd_exec "$@" ;;
  build-image) cmd_build_image "$@" ;;
  kill) cmd_kill "$@" ;;
  revive) cmd_revive "$@" ;;
  down) cmd_down ;;
  _launch) cmd_launch ;;
  _init) cmd_init ;;
  *) usage ;;
esac
