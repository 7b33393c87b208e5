#!/bin/bash
# A single-node Slurm with all its files in the folder $1. It can reach nothing but its own loopback:
#   unshare --net bash slurm.sh FOLDER
# It prints its process id when it is ready, and ends when its input is closed.
set -eu
cd "$1"
ip link set lo up
# Without a second address, looking up a name fails.
ip addr add 127.0.0.2/8 dev lo
mkdir state spool
(umask 077; head -c 128 /dev/urandom > munge.key)
cat > slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=10
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=32000
PartitionName=short Nodes=node Default=YES State=UP
END
export SLURM_CONF=$PWD/slurm.conf PATH=$PATH:/usr/sbin
trap 'scancel --signal=KILL --full --partition=short || true; kill $(jobs -p)' EXIT
munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" > munged.log 2>&1 &
for _ in $(seq 100); do [ -S munge.socket ] && break; sleep 0.1; done
slurmctld -D > slurmctld.log 2>&1 &
slurmd -D -N node > slurmd.log 2>&1 &
for _ in $(seq 120); do
    if [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; then
        echo $$
        read -r _ || true
        exit
    fi
    sleep 0.5
done
tail ./*.log >&2
exit 1
