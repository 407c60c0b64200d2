#!/usr/bin/env bash
# A throw-away single-node SLURM cluster for tests: loopback only, no systemd,
# no cgroups, no accounting database. All of its state is kept in DIR. It has the quirks of real
# sites that are in quirks/, no job arrays, and a limit of memory that no partition shows.
#
#   apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge iproute2
#   env=$(./slurm.sh start DIR) && eval "$env"     # also saved as DIR/env.sh
#   ./slurm.sh stop DIR
# Run as root. Keep SLURM_CONF set for every client: without it they look for a controller in DNS.
#
# Optional: LOCAL_SLURM_CPUS (8), LOCAL_SLURM_MEM_MB (16000), LOCAL_SLURM_GPUS (2, fake),
#           LOCAL_SLURM_KILLWAIT (5: seconds from SIGTERM to SIGKILL; SLURM's default is 30).
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() { echo "local-slurm: $*" >&2; exit 1; }

# wait_for SECONDS COMMAND...: poll until COMMAND succeeds.
wait_for() {
    local deadline=$((SECONDS + $1)); shift
    until "$@"; do ((SECONDS < deadline)) || return 1; sleep 0.1; done
}

# True if the recorded pid is alive and names DIR on its command line, so a
# stale pid file never makes us signal somebody else's process.
running() {
    local pid
    pid=$(cat "$dir/run/$1.pid" 2>/dev/null) && [[ -n $pid ]] &&
        grep -qaF -- "$dir/" "/proc/$pid/cmdline" 2>/dev/null
}
gone() { ! running "$1"; }
node_idle() { [[ $(sinfo -h -p cpu -o %t 2>/dev/null) == idle ]]; }
queue_empty() { local jobs; jobs=$(squeue -h -o %i 2>/dev/null) && [[ -z $jobs ]]; }

free_port() {  # below the kernel's ephemeral range
    local port
    while port=$((20000 + RANDOM % 10000)); [[ $port == "${1:-}" || -n $(ss -Htan "sport = :$port") ]]; do :; done
    echo "$port"
}

write_config() {
    local gpus=${LOCAL_SLURM_GPUS:-2} ctld_port node_port i
    ctld_port=$(free_port); node_port=$(free_port "$ctld_port")
    cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$ctld_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket=$dir/run/munge.sock,cred_expire=10
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/run/slurmctld.pid
SlurmdPidFile=$dir/run/slurmd.pid
SlurmctldLogFile=$dir/log/slurmctld.log
SlurmdLogFile=$dir/log/slurmd.log
PlugStackConfig=$dir/plugstack.conf
MailProg=/bin/true
MpiDefault=none
# Not linuxproc: it loses processes whose parent has died, and they outlive their job.
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/none
JobCompType=jobcomp/filetxt
JobCompLoc=$dir/log/jobcomp.txt
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
MaxMemPerNode=12000
MaxArraySize=0
JobSubmitPlugins=lua
Prolog=$dir/prolog
# Start jobs at once rather than in 3-second batches.
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
# Believe the node line below, not the hardware.
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=${LOCAL_SLURM_KILLWAIT:-5}
# squeue is the only record of finished jobs, so keep them for a long time.
MinJobAge=3600
GresTypes=gpu
NodeName=node1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=${LOCAL_SLURM_CPUS:-8} RealMemory=${LOCAL_SLURM_MEM_MB:-16000} Gres=gpu:a100-80gb:$gpus
PartitionName=cpu Nodes=node1 Default=YES MaxTime=INFINITE State=UP
PartitionName=gpu Nodes=node1 MaxTime=INFINITE State=UP
PartitionName=short Nodes=node1 MaxTime=4 MaxMemPerNode=1000 State=UP
CONF
    : >"$dir/plugstack.conf"
    : >"$dir/gres.conf"
    for ((i = 0; i < gpus; i++)); do
        ln -sfn /dev/null "$dir/dev/gpu$i"
        echo "Name=gpu Type=a100-80gb File=$dir/dev/gpu$i" >>"$dir/gres.conf"
    done
    cp -r "$(dirname "$0")/quirks/." "$dir"
    printf 'export SLURM_CONF=%s\nexport PATH=%s/bin:"$PATH"\n' "$SLURM_CONF" "$dir" >"$dir/env.sh"
}

start() {
    local tool addrs
    for tool in munged mungekey slurmctld slurmd srun ss; do
        command -v "$tool" >/dev/null || die "$tool is not installed"
    done
    # NoInAddrAny binds to whatever the host name resolves to.
    addrs=$(getent -s files ahostsv4 "$(hostname)" | awk '{print $1}' | sort -u) || true
    [[ $addrs == 127.0.0.1 ]] || die "/etc/hosts must map $(hostname) to 127.0.0.1 only (found: ${addrs:-nothing})"
    ((${#dir} <= 80)) || die "DIR is too long for Unix socket paths (80 characters at most)"
    [[ $dir =~ ^[A-Za-z0-9_./-]+$ ]] || die "DIR may hold only letters, digits and _ . / -"
    [[ -e $dir/.local-slurm || -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir is not empty"
    gone munged && gone slurmctld && gone slurmd || die "already running in $dir"

    umask 022
    mkdir -p "$dir"/{bin,dev,log,run,spool,state}
    : >"$dir/.local-slurm"
    write_config
    [[ -e $dir/munge.key ]] || mungekey --create --keyfile="$dir/munge.key"

    trap 'tail -n 15 "$dir"/log/*.log >&2; stop' EXIT  # leave nothing behind on failure
    {
        # --force: allow DIR under a mode-0700 parent, as made by mktemp or pytest.
        munged --force --key-file="$dir/munge.key" --socket="$dir/run/munge.sock" \
            --pid-file="$dir/run/munged.pid" --log-file="$dir/log/munged.log" --seed-file="$dir/run/munged.seed"
        slurmctld -c -f "$SLURM_CONF"
        slurmd -c -N node1 -f "$SLURM_CONF"
    } </dev/null >>"$dir/log/start.log" 2>&1
    wait_for 30 node_idle || die "the node did not come up"
    trap - EXIT
    cat "$dir/env.sh"
}

stop() {
    local name pid
    if running slurmctld && running slurmd; then
        scancel --user="$(id -un)" || true
        wait_for 45 queue_empty || echo "local-slurm: some jobs have not ended" >&2
    fi
    for name in slurmd slurmctld munged; do
        running "$name" || continue
        pid=$(<"$dir/run/$name.pid")
        kill "$pid"
        wait_for 10 gone "$name" || kill -KILL "$pid"
    done
}

[[ $# == 2 && $1 =~ ^(start|stop)$ ]] || die "usage: $0 start DIR | stop DIR"
dir=$(realpath -m -- "$2")
export SLURM_CONF=$dir/slurm.conf
"$1"
