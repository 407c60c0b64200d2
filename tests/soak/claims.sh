#!/usr/bin/env bash
# Runs `semdyn reproduce` and `semdyn study` on the site of site.sh, under its quota of two jobs.
#
#   claims.sh DIR [OPTIONS OF REPRODUCE]
set -euo pipefail

site=$(realpath "$(dirname "$0")/site.sh")
mkdir -p "$1/profile"
cd "$1"
shift
environment=$("$site" start site)
trap '"$site" stop site' EXIT
eval "$environment"
echo "set-resources: {train: {slurm_account: lab, qos: quota, gpu: 0}}" >profile/config.yaml

# The site refuses this account for good, after a notice that sounds like a passing fault.
mkdir -p expired
echo "default-resources: {slurm_account: expired, gpu: 0}" >expired/config.yaml
echo "data: {model: four_items}" >refused.yaml
status=0
semdyn submit refused.yaml --profile expired 2>refused.log || status=$?
((status == 2)) && grep "Invalid account" refused.log || exit 1

finished() { sacct --allocations --noheader --starttime=now-1day --endtime=now --state=COMPLETED | wc -l; }
on_site() {
    local before jobs
    before=$(finished)
    semdyn "$@" --profile profile
    jobs=$(($(finished) - before))
    echo "semdyn $*: SLURM's accounts show $jobs finished jobs."
    ((jobs > 0))
}
on_site reproduce "$@"
on_site study ring --set seeds=64 --runs-per-job 750 # three jobs, so that one must wait
