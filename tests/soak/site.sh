#!/usr/bin/env bash
# A throw-away SLURM site on loopback: four nodes, and a database of accounts, limits and
# preemption. Run it as root. All of its state is kept in DIR, and it starts no system service.
#
#   eval "$(site.sh start DIR)"      what it prints is also saved as DIR/env.sh
#   site.sh down DIR DAEMON          kill -9 one of node1 … node4, slurmctld or slurmdbd
#   site.sh up DIR DAEMON            and start it again
#   site.sh stop DIR
#
# A job must name the account `lab`, since the default account may submit none. The partitions are
# `cpu` (the default), `gpu`, whose cards are fakes, and `short`, which allows an hour. A job under
# the QOS `urgent` preempts one under `normal`, which is requeued, or under `scavenger`, which is
# cancelled. Under `quota`, a user may have two jobs in the queue. It has the quirks of real sites
# that are in ../cluster/quirks, no job arrays, and a limit of memory that no partition shows,
# which SITE_MEGABYTES sets.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Not mariadb-server, which would start a database of its own.
PACKAGES="slurmctld slurmd slurmdbd slurm-client munge mariadb-server-core mariadb-client-core iproute2"
NODES=(node1 node2 node3 node4)

die() { echo "site.sh: $*" >&2; exit 1; }

wait_for() { # SECONDS COMMAND...
    local deadline=$((SECONDS + $1)); shift
    until "$@"; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

# A pid counts only while its process is a daemon of this site, and not once it has been reused.
running() {
    local pid
    pid=$(cat "$dir/run/$1.pid" 2>/dev/null) && [[ -n $pid ]] &&
        grep -qaF -- "$dir/" "/proc/$pid/cmdline" "/proc/$pid/environ" 2>/dev/null
}
gone() { ! running "$1"; }
listening() { [[ -n $(ss -Htln "sport = :$1") ]]; }
all_idle() { [[ $(sinfo -h -p cpu -o %t 2>/dev/null) == idle ]]; }
queue_empty() { local jobs; jobs=$(squeue -h -o %i 2>/dev/null) && [[ -z $jobs ]]; }

write_config() {
    local port host node
    # Seven free ports in a row, above those of tests/cluster and below the kernel's own.
    while port=$((30000 + RANDOM % 2700)); [[ -n $(ss -Htan "sport >= :$port and sport <= :$((port + 6))") ]]; do :; done
    host=$(hostname -s)
    database_port=$((port + 5)) accounting_port=$((port + 6))
    cat >"$SLURM_CONF" <<CONF
ClusterName=soak
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/run/munge.sock,cred_expire=10
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
SlurmctldPidFile=$dir/run/slurmctld.pid
SlurmdPidFile=$dir/run/%n.pid
SlurmctldLogFile=$dir/log/slurmctld.log
SlurmdLogFile=$dir/log/%n.log
PlugStackConfig=/dev/null
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=$accounting_port
AccountingStoragePass=$dir/run/munge.sock
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu
PreemptType=preempt/qos
PreemptMode=REQUEUE
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory,CR_LLN
DefMemPerCPU=500
MaxMemPerNode=${SITE_MEGABYTES:-12000}
MaxArraySize=0
JobSubmitPlugins=lua
Prolog=$dir/prolog
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=20
MinJobAge=300
GresTypes=gpu
NodeName=node[1-4] NodeHostname=$host NodeAddr=127.0.0.1 Port=[$((port + 1))-$((port + 4))] CPUs=2 RealMemory=16000 Gres=gpu:1
PartitionName=cpu Nodes=ALL Default=YES MaxTime=INFINITE
PartitionName=gpu Nodes=ALL MaxTime=INFINITE
PartitionName=short Nodes=ALL MaxTime=60
CONF
    install -m 600 /dev/stdin "$dir/slurmdbd.conf" <<CONF
DbdHost=$host
DbdAddr=127.0.0.1
DbdPort=$accounting_port
CommunicationParameters=NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$dir/run/munge.sock
PidFile=$dir/run/slurmdbd.pid
LogFile=$dir/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$database_port
StorageUser=slurm
StoragePass=$password
CONF
    ln -sfn /dev/null "$dir/card"
    echo "Name=gpu File=$dir/card" >"$dir/gres.conf"
    cp -r "$(dirname "$0")/../cluster/quirks/." "$dir"
    printf 'export SLURM_CONF=%s\nexport PATH=%s/bin:"$PATH"\n' "$SLURM_CONF" "$dir" >"$dir/env.sh"
}

start_database() {
    local options=(--no-defaults --user=root --datadir="$dir/database" --innodb-log-file-size=8M)
    mariadb-install-db "${options[@]}" --skip-test-db --skip-name-resolve
    echo "CREATE USER slurm@'127.0.0.1' IDENTIFIED BY '$password';
        GRANT ALL ON slurm_acct_db.* TO slurm@'127.0.0.1';" | install -m 600 /dev/stdin "$dir/user.sql"
    setsid --fork mariadbd "${options[@]}" --init-file="$dir/user.sql" --skip-name-resolve \
        --bind-address=127.0.0.1 --port="$database_port" --socket="$dir/run/mariadbd.sock" \
        --pid-file="$dir/run/mariadbd.pid" --log-error="$dir/log/mariadbd.log"
    wait_for 120 listening "$database_port"
}

write_accounts() {
    sacctmgr -i add cluster soak
    sacctmgr -i add qos quota MaxSubmitJobsPerUser=2
    sacctmgr -i add qos scavenger PreemptMode=cancel
    sacctmgr -i add qos urgent Priority=1000 Preempt=normal,quota,scavenger
    sacctmgr -i add account lab,expired
    sacctmgr -i add user root Account=expired
    sacctmgr -i add user root Account=lab QOS=normal,quota,scavenger,urgent DefaultQOS=normal
    sacctmgr -i modify user root where Account=root set MaxSubmitJobs=0
}

up() {
    case $1 in
    node*) slurmd -N "$1" -b ;; # -b: as after a reboot, so that its jobs are known to be lost
    *) "$1" ;;
    esac </dev/null >>"$dir/log/start.log" 2>&1
    wait_for 30 running "$1"
}

down() { # DAEMON [SIGNAL]
    running "$1" || return 0
    kill "-${2:-KILL}" "$(<"$dir/run/$1.pid")"
    wait_for 20 gone "$1"
}

start() {
    local name password database_port accounting_port
    for name in munged slurmctld slurmd slurmdbd sacctmgr mariadbd my_print_defaults ss; do
        command -v "$name" >/dev/null ||
            die "$name is missing. Run: apt-get install --no-install-recommends $PACKAGES"
    done
    ((EUID == 0)) || die "SLURM's daemons need root"
    # NoInAddrAny binds to whatever the host's name resolves to.
    [[ $(getent -s files ahostsv4 "$(hostname)" | awk '{print $1}' | sort -u) == 127.0.0.1 ]] ||
        die "/etc/hosts must map $(hostname) to 127.0.0.1 only"
    [[ $dir =~ ^[A-Za-z0-9_./-]{1,70}$ ]] || die "DIR must be a short, plain path, for its sockets"
    [[ -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir is not empty"

    mkdir -p "$dir"/{bin,log,run,spool,state}
    password=$(tr -d - </proc/sys/kernel/random/uuid)
    write_config
    trap 'tail -n 8 "$dir"/log/*.log >&2; stop' EXIT
    {
        mungekey --create --keyfile="$dir/munge.key"
        munged --force --key-file="$dir/munge.key" --socket="$dir/run/munge.sock" \
            --pid-file="$dir/run/munged.pid" --log-file="$dir/log/munged.log" --seed-file="$dir/run/seed"
        start_database
        up slurmdbd
        wait_for 120 listening "$accounting_port"
        write_accounts
        for name in slurmctld "${NODES[@]}"; do up "$name"; done
        wait_for 60 all_idle
    } </dev/null >>"$dir/log/start.log" 2>&1
    trap - EXIT
    cat "$dir/env.sh"
}

stop() {
    local name
    if running slurmctld; then
        scancel --user=root || true
        wait_for 45 queue_empty || echo "site.sh: some jobs have not ended" >&2
    fi
    for name in "${NODES[@]}" slurmctld slurmdbd mariadbd munged; do
        down "$name" TERM || down "$name"
    done
}

[[ "$# ${1:-}" =~ ^(2\ (start|stop)|3\ (up|down))$ ]] || { sed -n '5,8s/^# *//p' "$0" >&2; exit 2; }
dir=$(realpath -m -- "$2")
export SLURM_CONF=$dir/slurm.conf
"$1" "${@:3}"
